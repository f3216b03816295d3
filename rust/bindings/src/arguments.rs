//! Converts the arguments that several functions take.

use numpy::PyReadonlyArray1;
use pykmeans_core::{Data, Init, PlusPlusDraws};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::arrays::{DenseArray, MatrixArgument, borrow_slice};
use crate::errors::convert_error;

pub type WeightsArgument<'py> = Option<PyReadonlyArray1<'py, f64>>;
/// Labels or row indices.
pub type IndexArray<'py> = PyReadonlyArray1<'py, i32>;

/// How one run starts.
#[derive(FromPyObject)]
pub enum InitArgument<'py> {
    /// The uniform draws, and the number of trials for each seed.
    PlusPlus(PyReadonlyArray1<'py, f64>, usize),
    /// A seeding's name, its random key, and the number of trials for each seed.
    Keyed(String, u64, usize),
    Centers(DenseArray<'py>),
    /// The fixed centers, and the start of the other centers if there are any.
    WithFixed(
        DenseArray<'py>,
        #[pyo3(from_py_with = extract_boxed)] Option<Box<InitArgument<'py>>>,
    ),
}

/// Extracts an optional `InitArgument` into the box that its recursive variant needs.
fn extract_boxed<'py>(object: &Bound<'py, PyAny>) -> PyResult<Option<Box<InitArgument<'py>>>> {
    Ok(object.extract::<Option<InitArgument>>()?.map(Box::new))
}

impl InitArgument<'_> {
    /// Converts the Python description of a run's seeding to the core's `Init`.
    pub fn to_init(&self) -> PyResult<Init<'_>> {
        match self {
            Self::Centers(centers) => centers.to_centers().map(Init::Centers),
            Self::PlusPlus(uniforms, trial_count) => {
                borrow_draws(uniforms, *trial_count).map(Init::PlusPlus)
            }
            Self::Keyed(name, key, trial_count) => {
                Init::from_name(name, *key, *trial_count).map_err(convert_error)
            }
            Self::WithFixed(fixed, free) => {
                let free = free.as_deref().map(Self::to_init).transpose()?;
                Ok(Init::WithFixed(fixed.to_centers()?, free.map(Box::new)))
            }
        }
    }
}

/// Converts each run's seeding argument to the core's `Init`.
pub fn convert_starts<'a>(starts: &'a [InitArgument]) -> PyResult<Vec<Init<'a>>> {
    starts.iter().map(InitArgument::to_init).collect()
}

/// Borrows `uniforms` as the random draws of k-means++ with `trial_count` trials per seed.
pub fn borrow_draws<'a>(
    uniforms: &'a PyReadonlyArray1<f64>,
    trial_count: usize,
) -> PyResult<PlusPlusDraws<'a>> {
    PlusPlusDraws::new(borrow_slice(uniforms)?, trial_count).map_err(convert_error)
}

/// Borrows `rows` and their optional `weights` as the core's validated `Data`, without a copy.
pub fn borrow_data<'a>(
    rows: &'a impl MatrixArgument,
    weights: &'a WeightsArgument,
) -> PyResult<Data<'a>> {
    let weights = weights.as_ref().map(borrow_slice).transpose()?;
    Data::new(rows.borrow_matrix()?, weights).map_err(convert_error)
}

/// Borrows an int32 array of labels or row indices as `u32`. A negative index becomes too large for
/// any array, which the core rejects.
pub fn borrow_indices<'a>(indices: &'a IndexArray) -> PyResult<&'a [u32]> {
    borrow_slice(indices).map(bytemuck::cast_slice)
}

/// The value that `choices` gives for `name`. `parameter` names the argument in the error.
pub fn parse_choice<T: Copy>(parameter: &str, name: &str, choices: &[(&str, T)]) -> PyResult<T> {
    let choice = choices.iter().find(|&&(choice_name, _)| choice_name == name);
    choice.map(|&(_, value)| value).ok_or_else(|| {
        let names: Vec<_> = choices.iter().map(|&(choice_name, _)| choice_name).collect();
        PyValueError::new_err(format!(
            "{parameter}={name:?} is not available: choose from {names:?}"
        ))
    })
}
