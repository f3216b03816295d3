//! Chooses an assignment strategy from the shape of the data, and holds what it precomputes.

use crate::assign::assigner::Assigner;
use crate::assign::bounded::BoundedAssigner;
use crate::assign::brute_force::BruteForceAssigner;
use crate::assign::elkan::ElkanAssigner;
use crate::assign::float_labels::{is_float_filter_faster, try_label_in_float32};
use crate::assign::hamerly::HamerlyAssigner;
use crate::assign::kdtree::{KdTreeAssigner, label_by_boxes};
use crate::assign::sparse::SparseAssigner;
use crate::assign::yinyang::state::YinyangAssigner;
use crate::data::centers::Centers;
use crate::data::dataset::Data;
use crate::data::rows::Matrix;
use crate::error::Result;
use crate::kdtree::dimensions::MAX_KDTREE_COLUMNS;
use crate::kdtree::forest::KdForest;
use crate::kernel::quantized::encode::Quantizer;
use crate::kernel::quantized::frame::Frame;
use crate::kernel::quantized::rows::QuantizedRows;
use crate::runtime::buffer::Buffer;
use crate::runtime::engine::{Engine, Overrides, QuantizationWidth, Strategy};
use crate::tiles::rows::TiledRows;

/// The fastest strategy for `rows` and `k` centers, unless the engine's override is applicable.
/// `is_single_pass` means that the rows are labeled only once. The thresholds are the break-even
/// points measured on Gaussian mixtures.
fn choose_strategy(engine: &Engine, rows: &Matrix, k: usize, is_single_pass: bool) -> Strategy {
    if rows.as_sparse().is_some() {
        return Strategy::BruteForce;
    }
    let is_tree_faster = match rows.d {
        ..=4 => true,
        _ if is_single_pass => false,
        5 => k >= 32,
        6 => k >= 256,
        _ => false,
    };
    let forest_bytes = KdForest::estimate_bytes(rows);
    let fastest = if rows.n < 16 {
        Strategy::BruteForce
    } else if is_tree_faster
        && (is_single_pass || engine.compute_memory_budget(rows.n, forest_bytes, 0) == forest_bytes)
    {
        Strategy::KdTree
    } else if k >= 24 && k * (rows.d + 100) >= 6000 && rows.n >= 256 {
        Strategy::Elkan
    } else {
        choose_block_strategy(engine, rows, k)
    };
    let is_applicable = |strategy: &Strategy| match strategy {
        Strategy::BruteForce => true,
        Strategy::KdTree => rows.d <= MAX_KDTREE_COLUMNS,
        Strategy::Elkan | Strategy::Hamerly | Strategy::Yinyang => rows.d <= Quantizer::MAX_COLUMNS,
    };
    engine
        .overrides
        .strategy
        .into_iter()
        .chain([fastest])
        .find(is_applicable)
        .unwrap_or(Strategy::BruteForce)
}

/// Chooses between Hamerly and Yinyang, the strategies that read the rows in their own order.
fn choose_block_strategy(engine: &Engine, rows: &Matrix, k: usize) -> Strategy {
    match engine.overrides.strategy {
        Some(overridden @ (Strategy::Hamerly | Strategy::Yinyang)) => overridden,
        _ if k <= 48 || k * (rows.d + 24) < 500 * engine.isa.f32_lane_count() => Strategy::Hamerly,
        _ => Strategy::Yinyang,
    }
}

/// Chooses int8, which at least halves the work of the dot products, if those dominate the scan and
/// a trial on a sample of `rows` leaves few distances to float64. Otherwise chooses int16.
pub fn choose_quantization_width(
    engine: &Engine,
    rows: &Matrix,
    k: usize,
) -> Result<QuantizationWidth> {
    const SAMPLE_SIZE: usize = 128;
    if let Some(width) = engine.overrides.quantization_width {
        return Ok(width);
    }
    let min_columns = if engine.isa.has_int8_dot_instruction() { 96 } else { 128 };
    if !engine.isa.has_int8_filter()
        || rows.d < min_columns
        || k < 128
        || rows.n < 2 * SAMPLE_SIZE
        || rows.n * k < 16 * SAMPLE_SIZE * SAMPLE_SIZE
    {
        return Ok(QuantizationWidth::Int16);
    }
    let sample_from = |first_row| {
        Centers::from_rows(
            rows,
            (0..SAMPLE_SIZE).map(|index| index * rows.n / SAMPLE_SIZE + first_row),
        )
    };
    let centers = sample_from(0)?;
    let sample_rows = sample_from(rows.n / SAMPLE_SIZE / 2)?;
    centers.as_matrix().require_finite()?;
    let overrides = Overrides {
        strategy: Some(Strategy::Hamerly),
        quantization_width: Some(QuantizationWidth::Int8),
        ..Overrides::default()
    };
    let trial_engine = Engine::new(engine.isa, overrides);
    compute_labels(&trial_engine, sample_rows.as_matrix(), &centers)?;
    let is_selective =
        trial_engine.counters.float64_distances.get() < (SAMPLE_SIZE * SAMPLE_SIZE / 40) as u64;
    Ok(if is_selective { QuantizationWidth::Int8 } else { QuantizationWidth::Int16 })
}

/// Like `choose_quantization_width`, for rows that are labeled many times. The wider intervals of
/// int8 then weaken the bounds, which on AVX2 outweighs its speed unless `k` is large.
fn choose_iteration_width(engine: &Engine, rows: &Matrix, k: usize) -> Result<QuantizationWidth> {
    // For rows of bytes, int16 would exceed the memory that the quantized rows may take.
    let prefers_int16 =
        k < 512 && !engine.isa.has_int8_dot_instruction() && rows.byte_count() > rows.n * rows.d;
    match engine.overrides.quantization_width {
        None if prefers_int16 => Ok(QuantizationWidth::Int16),
        _ => choose_quantization_width(engine, rows, k),
    }
}

/// What the chosen strategy precomputes from the rows. It is built once per fit, and shared by all
/// seedings and restarts.
pub enum AssignmentIndex<'a> {
    None,
    Forest(KdForest),
    Quantized(QuantizedRows<'a>),
    Tiles(TiledRows<'a>),
}

impl<'a> AssignmentIndex<'a> {
    /// Chooses an assignment strategy for `data` and `k` centers, and precomputes what it needs: a
    /// k-d forest, tiles, quantized rows, or nothing. The rows must be finite.
    pub fn new(engine: &'a Engine, data: &Data<'a>, k: usize) -> Result<Self> {
        let rows = data.rows;
        Ok(match choose_strategy(engine, &rows, k, false) {
            Strategy::BruteForce => Self::None,
            Strategy::KdTree => Self::Forest(KdForest::new(engine, data)?),
            strategy @ (Strategy::Elkan | Strategy::Hamerly | Strategy::Yinyang) => {
                let width = choose_iteration_width(engine, &rows, k)?;
                let source = QuantizedRows::uncached(engine, rows, Frame::from_rows(&rows), width)?;
                if strategy == Strategy::Elkan && TiledRows::fits_in_memory(&source) {
                    return Ok(Self::Tiles(TiledRows::new(source)?));
                }
                let is_yinyang = choose_block_strategy(engine, &rows, k) == Strategy::Yinyang;
                let bound_bytes =
                    if is_yinyang { YinyangAssigner::estimate_bound_bytes(rows.n, k) } else { 0 };
                Self::Quantized(source.into_cached_with_reserve(bound_bytes)?)
            }
        })
    }

    /// Builds the assigner for one run from the initial `centers`. It starts from `labels` if they
    /// are given, except that the k-d tree assigner ignores them.
    pub fn build_assigner(
        &'a self,
        engine: &'a Engine,
        rows: Matrix<'a>,
        centers: &Centers,
        labels: Option<Buffer<u32>>,
    ) -> Result<Box<dyn Assigner + 'a>> {
        let k = centers.k;
        let or_unassigned =
            |labels: Option<_>| labels.map_or_else(|| Buffer::filled(k as u32, rows.n), Ok);
        Ok(match self {
            Self::None => match rows.as_sparse() {
                Some(&sparse) => {
                    Box::new(SparseAssigner::new(engine, rows, sparse, k, or_unassigned(labels)?)?)
                }
                None => {
                    Box::new(BruteForceAssigner { engine, rows, labels: or_unassigned(labels)? })
                }
            },
            Self::Forest(forest) => Box::new(KdTreeAssigner::new(engine, rows, forest, k)?),
            Self::Tiles(tiles) => Box::new(ElkanAssigner::new(tiles, k, labels)?),
            Self::Quantized(quantized)
                if choose_block_strategy(engine, &rows, k) == Strategy::Hamerly =>
            {
                Box::new(BoundedAssigner::new(
                    quantized,
                    HamerlyAssigner::new(quantized, k)?,
                    or_unassigned(labels)?,
                )?)
            }
            Self::Quantized(quantized) => Box::new(BoundedAssigner::new(
                quantized,
                YinyangAssigner::new(quantized, centers)?,
                or_unassigned(labels)?,
            )?),
        })
    }

    /// The index of the nearest of `centers` for each row, without keeping bounds for a later step.
    pub fn label_once(
        &self,
        engine: &Engine,
        rows: Matrix,
        centers: &Centers,
    ) -> Result<Buffer<u32>> {
        match self {
            Self::Quantized(quantized) | Self::Tiles(TiledRows { source: quantized, .. }) => {
                BoundedAssigner::label_once(
                    quantized,
                    HamerlyAssigner::new(quantized, centers.k)?,
                    centers,
                )
            }
            Self::None | Self::Forest(_) => compute_labels(engine, rows, centers),
        }
    }
}

/// The nearest of `centers` for each row, in one pass. Fails on NaN and infinity.
pub fn compute_labels(engine: &Engine, rows: Matrix, centers: &Centers) -> Result<Buffer<u32>> {
    if engine.overrides.strategy.is_none()
        && is_float_filter_faster(engine, &rows, centers.k)
        && let Some(labels) = try_label_in_float32(engine, rows, centers)?
    {
        return Ok(labels);
    }
    match choose_strategy(engine, &rows, centers.k, true) {
        Strategy::BruteForce => {
            rows.as_sparse().map_or(Ok(()), |_| rows.require_finite())?;
            let mut assigner = AssignmentIndex::None.build_assigner(
                engine,
                rows,
                centers,
                Some(Buffer::zeroed(rows.n)?),
            )?;
            assigner.assign_rows(centers, &vec![Some(f64::INFINITY); centers.k], &|_| Ok(()))?;
            assigner.collect_labels()
        }
        Strategy::KdTree => label_by_boxes(engine, &rows, centers),
        Strategy::Elkan | Strategy::Hamerly | Strategy::Yinyang => {
            let frame = Frame::from_rows(&centers.as_matrix());
            let width = choose_quantization_width(engine, &rows, centers.k)?;
            AssignmentIndex::Quantized(QuantizedRows::uncached(engine, rows, frame, width)?)
                .label_once(engine, rows, centers)
        }
    }
}
