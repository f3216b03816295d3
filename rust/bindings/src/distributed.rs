//! The driver and worker ends of a distributed fit. Python transports the messages between them.

use std::sync::Arc;

use pykmeans_core::{self as core, Data, Error, Precision, Shape, StoppingCriteria};
use pyo3::prelude::*;

use crate::arguments::{InitArgument, WeightsArgument, convert_starts};
use crate::arrays::{MatrixArgument, RowsArgument, borrow_slice};
use crate::engine::Engine;
use crate::errors::convert_error;
use crate::results::{FitResult, convert_clustering};

/// The row and column counts of all blocks together, and whether their values are float32.
type ShapeArgument = (usize, usize, bool);

/// Converts Python's (row count, column count, is float32) tuple to the core's `Shape`.
fn convert_shape((n, d, is_float32): ShapeArgument) -> Shape {
    Shape::new(n, d, if is_float32 { Precision::Single } else { Precision::Double })
}

/// Runs Lloyd's algorithm from each of `starts` as the driver, and returns the best result.
/// `broadcast` takes a request and returns the workers' replies, or `None` if a worker was lost.
#[pyfunction]
#[expect(clippy::too_many_arguments)]
pub fn fit_distributed<'py>(
    py: Python<'py>,
    engine: &Engine,
    shape: ShapeArgument,
    broadcast: Py<PyAny>,
    k: usize,
    starts: Vec<InitArgument>,
    max_iter: Option<usize>,
    tol: f64,
    observer: Option<Py<PyAny>>,
) -> PyResult<FitResult<'py>> {
    let shape = convert_shape(shape);
    let starts = convert_starts(&starts)?;
    let broadcast = Arc::new(broadcast);
    let broadcast = |request: &[u8]| {
        let request = core::allocate_copy(request)?;
        let replies = engine.call_python(&broadcast, move |broadcast| {
            broadcast.call1((&request[..],))?.extract::<Option<_>>()
        })?;
        replies.ok_or(Error::WorkerLost)
    };
    let clustering = engine.run_observed_job(py, shape.d, observer, |core, observer| {
        let stopping = StoppingCriteria::new(max_iter, tol)?;
        core::fit_distributed(core, &broadcast, shape, k, &starts, stopping, observer)
    })?;
    convert_clustering(py, clustering)
}

/// Runs a worker of a distributed fit: answers the driver's requests about `blocks`, each given as
/// (block index, first row, rows, weights). `exchange` takes the last reply and returns the next
/// request, or `None` to end the job.
#[pyfunction]
pub fn serve_requests(
    py: Python<'_>,
    engine: &Engine,
    shape: ShapeArgument,
    k: usize,
    blocks: Vec<(usize, usize, RowsArgument, WeightsArgument)>,
    exchange: Py<PyAny>,
) -> PyResult<()> {
    let shape = convert_shape(shape);
    let mut borrowed_blocks = Vec::new();
    for (block_index, first_row, rows, weights) in &blocks {
        let weights = weights.as_ref().map(borrow_slice).transpose()?;
        let data = Data::from_block(rows.borrow_matrix()?, weights).map_err(convert_error)?;
        borrowed_blocks.push((*block_index, *first_row, data));
    }
    let exchange = Arc::new(exchange);
    let exchange = |reply: Option<Vec<u8>>| {
        engine
            .call_python(&exchange, move |exchange| exchange.call1((reply.as_deref(),))?.extract())
    };
    engine.run_job(py, shape.d, |core| {
        core::serve_requests(core, shape, k, &borrowed_blocks, exchange)
    })
}
