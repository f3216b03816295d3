//! Run-time dispatch on the instruction set, and the vector operations that the kernels share.

#[cfg(target_arch = "aarch64")]
use std::arch::is_aarch64_feature_detected;

#[cfg(target_arch = "x86_64")]
use fearless_simd::{Avx2, Avx512};
use fearless_simd::{
    Level, f32x16, f64x8, i32x16, mask32x16, mask64x8, prelude::*, u8x64, u32x8, u32x16,
};

#[cfg(target_arch = "x86_64")]
type Baseline = fearless_simd::Sse2;
#[cfg(target_arch = "aarch64")]
type Baseline = fearless_simd::Neon;
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
compile_error!("pykmeans supports x86-64 and 64-bit Arm");

/// An instruction set that this CPU is known to have.
#[derive(Clone, Copy, Debug)]
pub enum Isa {
    Baseline(Baseline),
    #[cfg(target_arch = "x86_64")]
    Avx2(Avx2),
    #[cfg(target_arch = "x86_64")]
    Avx512(Avx512),
    /// NEON with the `sdot` instruction, which only the int8 filter uses.
    #[cfg(target_arch = "aarch64")]
    Dotprod(Baseline),
}

impl Isa {
    /// Returns every instruction set that this CPU supports, fastest first.
    pub fn detect_available() -> Vec<Isa> {
        let level = Level::new();
        #[cfg(target_arch = "x86_64")]
        let detected = [
            level.as_avx512().map(Isa::Avx512),
            level.as_avx2().map(Isa::Avx2),
            level.as_sse2().map(Isa::Baseline),
        ];
        #[cfg(target_arch = "aarch64")]
        let detected = [
            level.as_neon().filter(|_| is_aarch64_feature_detected!("dotprod")).map(Isa::Dotprod),
            level.as_neon().map(Isa::Baseline),
        ];
        detected.into_iter().flatten().collect()
    }

    /// The instruction set's name: "baseline", "avx2", "avx512" or "dotprod".
    pub fn name(self) -> &'static str {
        match self {
            Isa::Baseline(_) => "baseline",
            #[cfg(target_arch = "x86_64")]
            Isa::Avx2(_) => "avx2",
            #[cfg(target_arch = "x86_64")]
            Isa::Avx512(_) => "avx512",
            #[cfg(target_arch = "aarch64")]
            Isa::Dotprod(_) => "dotprod",
        }
    }

    /// Whether one instruction adds four int8 products to each 32-bit lane.
    pub(crate) fn has_int8_dot_instruction(self) -> bool {
        match self {
            #[cfg(target_arch = "x86_64")]
            Isa::Avx512(_) => true,
            #[cfg(target_arch = "aarch64")]
            Isa::Dotprod(_) => true,
            _ => false,
        }
    }

    /// Whether the filter can use int8. On Arm without `sdot`, a product takes as many instructions
    /// in int8 as in int16, which is more precise.
    pub(crate) fn has_int8_filter(self) -> bool {
        cfg!(target_arch = "x86_64") || self.has_int8_dot_instruction()
    }

    /// The number of float32 lanes in one register.
    pub(crate) fn f32_lane_count(self) -> usize {
        fn count_f32_lanes<S: Simd>(_: S) -> usize {
            S::f32s::LEN
        }
        with_simd!(self, |simd| count_f32_lanes(simd))
    }
}

/// Compiles `$body` once per instruction set and runs the copy for `$isa`. Whatever it calls
/// must be `#[inline(always)]`, closures included, or that part falls back to the baseline.
macro_rules! with_simd {
    ($isa:expr, |$simd:ident| $body:expr) => {
        match $isa {
            #[cfg(target_arch = "aarch64")]
            $crate::runtime::simd::Isa::Baseline($simd)
            | $crate::runtime::simd::Isa::Dotprod($simd) => {
                $crate::runtime::simd::with_simd!(@run $simd, $body)
            }
            #[cfg(target_arch = "x86_64")]
            $crate::runtime::simd::Isa::Baseline($simd) => {
                $crate::runtime::simd::with_simd!(@run $simd, $body)
            }
            #[cfg(target_arch = "x86_64")]
            $crate::runtime::simd::Isa::Avx2($simd) => {
                $crate::runtime::simd::with_simd!(@run $simd, $body)
            }
            #[cfg(target_arch = "x86_64")]
            $crate::runtime::simd::Isa::Avx512($simd) => {
                $crate::runtime::simd::with_simd!(@run $simd, $body)
            }
        }
    };
    (@run $simd:ident, $body:expr) => {
        fearless_simd::Simd::vectorize($simd, #[inline(always)] || $body)
    };
}
pub(crate) use with_simd;

/// Eight float64 values: the unit in which centers and widened rows are stored.
pub type Line = [f64; 8];

/// Loads the eight float64 `values` into a SIMD vector.
#[inline(always)]
pub fn load_line<S: Simd>(simd: S, values: &Line) -> f64x8<S> {
    f64x8::load_array_ref(simd, values)
}

/// Loads `values[offset..offset + 8]` into a SIMD vector.
#[inline(always)]
pub fn load_f64x8<S: Simd>(simd: S, values: &[f64], offset: usize) -> f64x8<S> {
    f64x8::from_slice(simd, &values[offset..offset + 8])
}

/// Loads `values[offset..offset + 16]` into a SIMD vector.
#[inline(always)]
pub fn load_f32x16<S: Simd>(simd: S, values: &[f32], offset: usize) -> f32x16<S> {
    f32x16::from_slice(simd, &values[offset..offset + 16])
}

/// The vector 0, 1, ..., 15, in which each lane holds its own index.
#[inline(always)]
pub fn load_lane_indices<S: Simd>(simd: S) -> i32x16<S> {
    i32x16::load_array(simd, [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15])
}

/// Returns a mask with the first `count` lanes set, or all eight if `count` is larger.
#[inline(always)]
pub fn mask_first_lanes<S: Simd>(simd: S, count: usize) -> mask64x8<S> {
    mask64x8::from_bitmask(simd, (1 << count.min(8)) - 1)
}

/// Returns the first `N` elements of `values`, padded with zeros if it has fewer.
#[inline(always)]
pub fn load_padded<T: bytemuck::Pod, const N: usize>(values: &[T]) -> [T; N] {
    #[cold]
    fn pad_with_zeros<T: bytemuck::Pod, const N: usize>(values: &[T]) -> [T; N] {
        std::array::from_fn(|lane| values.get(lane).copied().unwrap_or(T::zeroed()))
    }
    // A reference, so that the usual case is a plain load and not a copy through the stack.
    let padded;
    *match values.first_chunk() {
        Some(chunk) => chunk,
        None => {
            padded = pad_with_zeros(values);
            &padded
        }
    }
}

/// Returns the vector whose lane i is `table[indices[i]]`.
#[inline(always)]
pub fn gather_f32x16<S: Simd>(simd: S, table: &[f32], indices: &[u32; 16]) -> f32x16<S> {
    let mut values = [0.0; 16];
    for lane in 0..16 {
        values[lane] = table[indices[lane] as usize];
    }
    f32x16::load_array(simd, values)
}

/// One float32 value per center, in blocks of two vectors, for lookup by a vector of labels.
#[derive(Default)]
pub struct LookupTable {
    blocks: Vec<[[f32; 16]; 2]>,
    len: usize,
}

impl FromIterator<f32> for LookupTable {
    /// Builds the table from one float32 value per center, in order of center index.
    fn from_iter<I: IntoIterator<Item = f32>>(values: I) -> Self {
        let mut values: Vec<f32> = values.into_iter().collect();
        let len = values.len();
        values.resize(len.next_multiple_of(32), 0.0);
        Self { blocks: bytemuck::cast_vec(values.into_boxed_slice().into_vec()), len }
    }
}

impl LookupTable {
    /// The table's values by center index, padded with zeros to a multiple of 32.
    #[inline(always)]
    pub fn values(&self) -> &[f32] {
        self.blocks.as_flattened().as_flattened()
    }

    /// Returns the vector whose lane i is the value at `indices[i]`. With 16-lane registers, a
    /// table of up to 256 values is read by permuting registers and not by scalar loads. With
    /// narrower registers, a table of a few values is read by comparing with each index.
    #[inline(always)]
    pub fn gather<S: Simd>(&self, simd: S, indices: &[u32; 16]) -> f32x16<S> {
        if S::f32s::LEN < 16 && self.len <= 9 {
            let indices = u32x16::load_array_ref(simd, indices);
            let mut gathered = f32x16::splat(simd, 0.0);
            for (index, &value) in (0..).zip(&self.values()[..self.len]) {
                gathered = indices.simd_eq(index).select(f32x16::splat(simd, value), gathered);
            }
            return gathered;
        }
        if S::f32s::LEN < 16 || self.blocks.len() > 8 {
            return gather_f32x16(simd, self.values(), indices);
        }
        let indices = u32x16::load_array_ref(simd, indices);
        let byte_indices: u8x64<S> = ((indices & 31) * 0x0404_0404 + 0x0302_0100).bitcast();
        let mut gathered = f32x16::splat(simd, 0.0);
        for (block, [low, high]) in (0..).zip(&self.blocks) {
            let low = f32x16::load_array_ref(simd, low);
            let high = f32x16::load_array_ref(simd, high);
            gathered = indices
                .simd_ge(32 * block)
                .select(low.concat_swizzle_dyn(high, byte_indices), gathered);
        }
        gathered
    }
}

/// Stores the lanes of `values` that `mask` selects at the start of `out`. It overwrites 16
/// elements of `out`, however many are selected.
#[inline(always)]
pub fn store_compressed<S: Simd>(values: f32x16<S>, mask: mask32x16<S>, out: &mut [f32]) {
    values.compress(mask).store_slice(&mut out[..16]);
}

/// Reduces each of `$vectors` with `$combine`, so that lane i of the result holds the reduction of
/// vector i. Each step combines `$count` pairs, which halves the number of vectors.
macro_rules! reduce_each {
    ($vectors:expr, $combine:path; $($count:literal)*) => {{
        let mut partial = *$vectors;
        $(for i in 0..$count {
            let (low, high) = partial[i].interleave(partial[i + $count]);
            partial[i] = $combine(low, high);
        })*
        partial[0]
    }};
}

/// Lane i of the result is the sum of the lanes of `vectors[i]`. `N`, 8 or 16, is the lane count.
#[inline(always)]
pub fn reduce_sum_each<S: Simd, V: SimdBase<S>, const N: usize>(vectors: &[V; N]) -> V {
    match N {
        8 => reduce_each!(vectors, V::add; 4 2 1),
        _ => reduce_each!(vectors, V::add; 8 4 2 1),
    }
}

/// Lane i of the result is the minimum of the lanes of `vectors[i]`.
#[inline(always)]
pub fn reduce_min_each<S: Simd>(vectors: &[f32x16<S>; 16]) -> f32x16<S> {
    reduce_each!(vectors, SimdBase::min; 8 4 2 1)
}

/// Returns `[build_item(0), build_item(1), ...]`. Unlike `std::array::from_fn`, it is always
/// inlined.
#[inline(always)]
pub fn build_array<T: Copy, const N: usize>(build_item: impl Fn(usize) -> T) -> [T; N] {
    let mut items = [build_item(0); N];
    for index in 1..N {
        items[index] = build_item(index);
    }
    items
}

/// Iterates over the positions of the set bits of `bits`, lowest first.
#[inline(always)]
pub fn iter_set_bits(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let position = (bits != 0).then(|| bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        position
    })
}

/// By byte: the positions of its set bits, lowest first, padded with zeros.
static SET_BIT_POSITIONS: [[u32; 8]; 256] = {
    let mut table = [[0; 8]; 256];
    let mut byte = 1;
    while byte < 256 {
        let (mut bits, mut count) = (byte as u8, 0);
        while bits != 0 {
            table[byte][count] = bits.trailing_zeros();
            (bits, count) = (bits & (bits - 1), count + 1);
        }
        byte += 1;
    }
    table
};

/// Stores `offset` plus the position of each set bit of `bits` at the start of `out`. It may
/// overwrite 16 elements of `out`, however many bits are set.
#[inline(always)]
pub fn store_set_bits<S: Simd>(simd: S, bits: u16, offset: u32, out: &mut [u32]) {
    let out = &mut out[..16];
    let [low, high] = bits.to_le_bytes();
    let low_positions = u32x8::load_array_ref(simd, &SET_BIT_POSITIONS[usize::from(low)]);
    let high_positions = u32x8::load_array_ref(simd, &SET_BIT_POSITIONS[usize::from(high)]);
    (low_positions + offset).store_slice(&mut out[..8]);
    (high_positions + (offset + 8)).store_slice(&mut out[low.count_ones() as usize..][..8]);
}

/// A list of row indices within a block, appended 16 at a time without a branch.
#[derive(Default)]
pub struct RowSelection {
    rows: Vec<u32>,
    len: usize,
    row_count: usize,
}

impl RowSelection {
    /// Clears the list, and prepares it for indices in `0..row_count`.
    pub fn reset(&mut self, row_count: usize) {
        self.rows.resize(self.rows.len().max(row_count + 16), 0);
        self.len = 0;
        self.row_count = row_count;
    }

    /// Appends `first_row + lane` for each lane set in `mask`, if that index is below `row_count`.
    #[inline(always)]
    pub fn push_masked<S: Simd>(&mut self, simd: S, first_row: usize, mask: mask32x16<S>) {
        self.push_bits(simd, first_row, mask.to_bitmask() as u16);
    }

    /// Appends `first_row` plus the position of each set bit of `bits`, if that index is below
    /// `row_count`.
    #[inline(always)]
    pub fn push_bits<S: Simd>(&mut self, simd: S, first_row: usize, bits: u16) {
        let bits = u32::from(bits) & ((1 << (self.row_count - first_row).min(16)) - 1);
        let start = self.len;
        self.len = start + bits.count_ones() as usize;
        store_set_bits(simd, bits as u16, first_row as u32, &mut self.rows[start..]);
    }

    /// The selected row indices, relative to their block, in the order in which they were appended.
    #[inline(always)]
    pub fn rows(&self) -> &[u32] {
        &self.rows[..self.len]
    }
}
