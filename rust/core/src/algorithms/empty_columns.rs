//! Fits sparse rows without their all-zero columns, which are the majority with hashed features.

use crate::algorithms::lloyd::Clustering;
use crate::data::centers::Centers;
use crate::data::dataset::Data;
use crate::data::rows::{Matrix, Values};
use crate::data::sparse::Csr;
use crate::error::Result;
use crate::runtime::buffer::Buffer;
use crate::runtime::heap::{allocate_zeroed, reserve_capacity};
use crate::seed::init::Init;

/// Calls `fit` without the columns that are zero in all of `data` and `starts`, and expands the
/// resulting centers to all columns. Dense data, and data in which that would drop less than a
/// quarter of the columns, is passed on unchanged.
///
/// Each remaining column keeps its SIMD lane and its order within that lane, so even rounded sums,
/// such as the norms of spherical k-means, are bit-identical to those over all columns.
pub fn fit_without_empty_columns<'a>(
    data: Data,
    mut starts: Vec<Init<'a>>,
    fit: impl FnOnce(Data, Vec<Init<'a>>) -> Result<Clustering>,
) -> Result<Clustering> {
    let Matrix { n, d, .. } = data.rows;
    // `Init::Uniform` draws a value for every column. Centers of the wrong width are passed on, so
    // that seeding rejects them.
    let needs_all_columns = |start: &mut Init| {
        matches!(start.split_fixed(), (_, Some(Init::Uniform(_))))
            || start.get_explicit_centers().iter().any(|centers| centers.d != d)
    };
    let Some(sparse) = data.rows.as_sparse().filter(|_| !starts.iter_mut().any(needs_all_columns))
    else {
        return fit(data, starts);
    };
    // By column: first 1 if it is used, and then its index after packing.
    let mut packed_columns = allocate_zeroed::<u32>(d)?;
    let entry_range = sparse.entry_range(0..n);
    sparse.columns[entry_range.clone()]
        .iter()
        .for_each(|&column| packed_columns[column as usize] = 1);
    for centers in starts.iter_mut().flat_map(Init::get_explicit_centers) {
        let entries = (0..centers.k).flat_map(|center| centers.center(center).nonzero_entries());
        entries.for_each(|(column, _)| packed_columns[column as usize] = 1);
    }
    let mut column_pairs = Vec::new();
    let mut lane_lengths = [0; 8];
    reserve_capacity(
        &mut column_pairs,
        packed_columns.iter().filter(|&&packed| packed != 0).count(),
    )?;
    for (column, packed) in
        packed_columns.iter_mut().enumerate().filter(|(_, packed)| **packed != 0)
    {
        *packed = (8 * lane_lengths[column % 8] + column % 8) as u32;
        lane_lengths[column % 8] += 1;
        column_pairs.push((column, *packed as usize));
    }
    let packed_d = 8 * lane_lengths.into_iter().fold(1, usize::max);
    if 4 * packed_d > 3 * d {
        return fit(data, starts);
    }

    let mut columns = Buffer::<u32>::zeroed(entry_range.end)?;
    entry_range.for_each(|entry| columns[entry] = packed_columns[sparse.columns[entry] as usize]);
    for centers in starts.iter_mut().flat_map(Init::get_explicit_centers) {
        *centers = remap_center_columns(centers, packed_d, column_pairs.iter().copied())?;
    }
    let values = Values::Sparse(Csr { columns: &columns, ..*sparse });
    let clustering = fit(
        Data { rows: Matrix { values, d: packed_d, stride: packed_d, ..data.rows }, ..data },
        starts,
    )?;
    let centers = remap_center_columns(
        &clustering.centers,
        d,
        column_pairs.iter().map(|&(original, packed)| (packed, original)),
    )?;
    Ok(Clustering { centers, ..clustering })
}

/// Returns centers of `d` columns that are zero except that, for each (from, to) in `column_pairs`,
/// column `to` holds column `from` of `centers`.
fn remap_center_columns(
    centers: &Centers,
    d: usize,
    column_pairs: impl Iterator<Item = (usize, usize)> + Clone,
) -> Result<Centers> {
    let mut remapped = Centers::zeroed(centers.k, d)?;
    for center in 0..centers.k {
        let source = centers.get(center).as_flattened();
        let destination = remapped.get_mut(center).as_flattened_mut();
        column_pairs.clone().for_each(|(from, to)| destination[to] = source[from]);
    }
    Ok(remapped)
}
