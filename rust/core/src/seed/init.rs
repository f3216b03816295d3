//! The seeding methods, and the initial centers that they produce.

use crate::assign::strategy::AssignmentIndex;
use crate::data::centers::Centers;
use crate::data::dataset::Data;
use crate::data::rescale::RescaledRows;
use crate::data::sparsify::with_sparse_copy;
use crate::error::{Error, Result, require};
use crate::exact::distance::compute_exact_distance;
use crate::exact::sum_of_squares::compute_sum_of_squares;
use crate::runtime::buffer::Buffer;
use crate::runtime::engine::Engine;
use crate::seed::block::LocalSeedRows;
use crate::seed::bradley_fayyad::{FitSample, seed_bradley_fayyad};
use crate::seed::plusplus::{PlusPlusDraws, Seeds, seed_maximin, seed_plusplus};
use crate::seed::random::{seed_random_partition, seed_uniform};
use crate::seed::scalable::seed_scalable;
use crate::seed::seed_rows::SeedRows;

/// Initial centers, and each row's nearest center if the seeding computed it.
pub struct InitialState {
    pub centers: Centers,
    pub labels: Option<Buffer<u32>>,
    /// The number of leading `centers` that the run must not move.
    pub fixed_count: usize,
}

/// The seeding method of one run. It holds the random numbers, or the `u64` key that generates
/// them, so seeding is deterministic.
pub enum Init<'a> {
    Centers(Centers),
    PlusPlus(PlusPlusDraws<'a>),
    Scalable {
        key: u64,
        trial_count: usize,
    },
    RandomPartition(u64),
    Uniform(u64),
    Maximin(u64),
    BradleyFayyad(u64),
    Lbg,
    /// Centers that never move, and the seeding of those after them, which is `None` if there are
    /// no others. Explicit centers in it are only the others.
    WithFixed(Centers, Option<Box<Init<'a>>>),
}

impl Init<'_> {
    /// A copy, or `Error::OutOfMemory` if explicit centers do not fit.
    pub(crate) fn try_clone(&self) -> Result<Self> {
        Ok(match *self {
            Self::Centers(ref centers) => {
                Self::Centers(Centers::from_rows(&centers.as_matrix(), 0..centers.k)?)
            }
            Self::PlusPlus(draws) => Self::PlusPlus(draws),
            Self::Scalable { key, trial_count } => Self::Scalable { key, trial_count },
            Self::RandomPartition(key) => Self::RandomPartition(key),
            Self::Uniform(key) => Self::Uniform(key),
            Self::Maximin(key) => Self::Maximin(key),
            Self::BradleyFayyad(key) => Self::BradleyFayyad(key),
            Self::Lbg => Self::Lbg,
            Self::WithFixed(ref fixed, ref free) => Self::WithFixed(
                Centers::from_rows(&fixed.as_matrix(), 0..fixed.k)?,
                free.as_deref().map(Self::try_clone).transpose()?.map(Box::new),
            ),
        })
    }

    /// The fixed centers if there are any, and the seeding of the other centers if there are any.
    pub(crate) fn split_fixed(&self) -> (Option<&Centers>, Option<&Self>) {
        match self {
            Self::WithFixed(fixed, free) => (Some(fixed), free.as_deref()),
            _ => (None, Some(self)),
        }
    }

    /// The fixed and the initial centers that the caller gave as coordinates.
    pub(crate) fn get_explicit_centers(&mut self) -> Vec<&mut Centers> {
        match self {
            Self::Centers(centers) => vec![centers],
            Self::WithFixed(fixed, free) => free
                .iter_mut()
                .flat_map(|free| free.get_explicit_centers())
                .chain([fixed])
                .collect(),
            _ => Vec::new(),
        }
    }

    /// The seeding method called `name`, with the random `key`. Only k-means|| uses `trial_count`.
    pub fn from_name(name: &str, key: u64, trial_count: usize) -> Result<Self> {
        match name {
            "k-means||" => Ok(Self::Scalable { key, trial_count }),
            "random-partition" => Ok(Self::RandomPartition(key)),
            "uniform" => Ok(Self::Uniform(key)),
            "maximin" => Ok(Self::Maximin(key)),
            "bradley-fayyad" => Ok(Self::BradleyFayyad(key)),
            "lbg" => Ok(Self::Lbg),
            _ => Err(Error::InvalidInput(format!(
                "unknown seeding method {name:?}, expected k-means||, random-partition, uniform, \
                 maximin, bradley-fayyad or lbg"
            ))),
        }
    }
}

/// Returns the `k` initial centers of the seeding method `init`, with each row's nearest one if the
/// method computed it. Only Bradley and Fayyad's method calls `fit_sample`. `seed_lbg` computes the
/// centers of `Init::Lbg`, and is `None` for distributed rows.
pub(crate) fn seed_centers(
    seed_rows: &dyn SeedRows,
    k: usize,
    init: &Init,
    fit_sample: FitSample,
    seed_lbg: Option<&dyn Fn() -> Result<Centers>>,
) -> Result<InitialState> {
    let d = seed_rows.shape().d;
    let no_centers = Centers::zeroed(0, d)?;
    let (fixed, free) = init.split_fixed();
    let fixed = fixed.unwrap_or(&no_centers);
    require!(
        fixed.d == d && (fixed.k < k || free.is_none()),
        "the fixed centers have shape {:?}, expected {d} columns and fewer than {k} rows",
        (fixed.k, fixed.d)
    );
    let from_seeds = |Seeds { rows, labels }| -> Result<_> {
        Ok((fixed.concat(&seed_rows.gather_centers(&rows)?)?, labels))
    };
    let from_centers = |centers| -> Result<_> {
        Ok((replace_nearest_centers(seed_rows.engine(), centers, fixed)?, None))
    };
    let (centers, labels) = match free {
        None => (fixed.concat(&no_centers)?, None),
        Some(Init::Centers(centers)) => {
            require!(
                centers.d == d,
                "the initial centers have shape {:?}, expected {:?}",
                (centers.k, centers.d),
                (k - fixed.k, d)
            );
            (fixed.concat(centers)?, None)
        }
        Some(&Init::RandomPartition(key)) => {
            from_centers(seed_random_partition(seed_rows, k, key)?)?
        }
        Some(&Init::Uniform(key)) => from_centers(seed_uniform(seed_rows, k, key)?)?,
        Some(&Init::BradleyFayyad(key)) => {
            from_centers(seed_bradley_fayyad(seed_rows, k, key, fit_sample)?)?
        }
        Some(Init::Lbg) => match seed_lbg {
            Some(seed_lbg) => from_centers(seed_lbg()?)?,
            None => return Err(Error::InvalidInput("init='lbg' needs local rows".into())),
        },
        Some(&Init::Maximin(key)) => from_seeds(seed_maximin(seed_rows, fixed, k, key)?)?,
        Some(&Init::PlusPlus(draws)) => from_seeds(seed_plusplus(seed_rows, fixed, draws)?)?,
        Some(&Init::Scalable { key, trial_count }) => {
            let rows = seed_scalable(seed_rows, fixed, k, key, trial_count)?;
            from_seeds(Seeds { rows, labels: None })?
        }
        Some(Init::WithFixed(..)) => {
            return Err(Error::InvalidInput("a start has two sets of fixed centers".into()));
        }
    };
    let (actual, expected) = ((centers.k, centers.d), (k, d));
    require!(
        actual == expected,
        "the initial centers have shape {actual:?}, expected {expected:?}"
    );
    Ok(InitialState { centers, labels, fixed_count: fixed.k })
}

/// Returns `fixed`, followed by the `centers` that remain after each of `fixed` in turn has removed
/// its nearest one. The lowest index wins a tie.
fn replace_nearest_centers(engine: &Engine, centers: Centers, fixed: &Centers) -> Result<Centers> {
    if fixed.k == 0 {
        return Ok(centers);
    }
    let matrix = centers.as_matrix();
    let mut remaining: Vec<usize> = (0..centers.k).collect();
    for center in 0..fixed.k {
        engine.check_interrupt()?;
        let nearest = (0..remaining.len()).min_by_key(|&index| {
            compute_exact_distance(engine, &matrix, remaining[index], fixed.center(center))
                .into_dyadic()
        });
        remaining.remove(nearest.expect("there are more centers than fixed centers"));
    }
    fixed.concat(&Centers::from_rows(&matrix, remaining.into_iter())?)
}

/// The indices of the rows that greedy k-means++ selects as seeds.
pub fn select_plusplus_rows(
    engine: &Engine,
    data: Data,
    draws: PlusPlusDraws,
) -> Result<Vec<usize>> {
    with_sparse_copy(engine, data.rows, |rows| {
        let data = Data { rows, ..data };
        let rescaled =
            RescaledRows::for_seeding(engine, &data, &compute_sum_of_squares(engine, &data)?)?;
        let data = rescaled.as_ref().map_or(Ok(data), |rescaled| rescaled.as_data(&data))?;
        let index = AssignmentIndex::new(engine, &data, draws.k())?;
        let no_centers = Centers::zeroed(0, data.rows.d)?;
        Ok(seed_plusplus(&LocalSeedRows::new(engine, data, &index), &no_centers, draws)?.rows)
    })
}
