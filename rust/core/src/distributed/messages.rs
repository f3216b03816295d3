//! The requests that the driver broadcasts to all workers, and their encoding. Each worker replies
//! with a list of (block index, result) pairs.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::data::centers::Centers;
use crate::data::rows::{Matrix, Values};
use crate::error::{Error, Result};
use crate::numeric::dyadic::Dyadic;
use crate::numeric::interval::Interval;
use crate::runtime::heap::reserve_capacity;
use crate::runtime::memory_budget::require_memory;
use crate::seed::seed_rows::{BlockTarget, SamplingRound};

/// The coordinates of several points, in row-major order without padding.
#[derive(Serialize, Deserialize)]
pub struct PointsMessage(pub Vec<f64>);

impl PointsMessage {
    /// Copies the coordinates of `centers` into a message, in row-major order.
    pub fn from_centers(centers: &Centers) -> Result<Self> {
        centers.to_vec().map(Self)
    }

    /// Rebuilds `Centers` of `d` columns from the message's row-major coordinates.
    pub fn to_centers(&self, d: usize) -> Result<Centers> {
        Centers::new(&Matrix::new(Values::F64(&self.0), d)?)
    }
}

/// A query to the workers. Most variants correspond to a method of `SeedRows`, `Potential`,
/// `CandidatePool` or `LloydRows`.
#[derive(Serialize, Deserialize)]
pub enum Request {
    SummarizeBlocks,
    GatherRows(Vec<BlockTarget<usize>>),
    FindRowByWeight(Vec<BlockTarget<Dyadic>>),
    FindRowsByRank(Vec<BlockTarget<usize>>),
    ComputeBoundingBox,
    DrawRandomPartition(u64),

    CreatePotential(PointsMessage),
    /// To save a round trip, the trial in `accepted_slot` is accepted just before `request` runs.
    Potential {
        accepted_slot: Option<usize>,
        request: PotentialRequest,
    },

    CreateCandidatePool,
    AddCandidates(PointsMessage),
    ComputeExactPotential,
    DrawCandidates(SamplingRound),
    SumCandidateWeights,

    /// Assigns the rows. `squared_shifts` has the index and the squared shift of each center that
    /// moved, and `centers` has their coordinates. `reset` first discards all labels.
    AssignRows {
        reset: bool,
        squared_shifts: Vec<(usize, f64)>,
        centers: PointsMessage,
    },
    FindFarthestRows,
}

/// A call of the `Potential` method of the same name.
#[derive(Serialize, Deserialize)]
pub enum PotentialRequest {
    BoundTotals,
    LocateTrials(Vec<BlockTarget<Interval>>),
    ComputeExactTotals,
    LocateRowsExactly(Vec<BlockTarget<Dyadic>>),
    FindFarthestRow,
    ScreenTrials(PointsMessage),
    EvaluateTrial { trial: usize, slot: usize },
    ComputeExactGain(usize),
}

/// What the driver keeps about a block. It also detects a block that changed when recomputed.
#[derive(PartialEq, Serialize, Deserialize)]
pub struct BlockSummary {
    pub first_row: usize,
    /// The total weight, and the number of rows of positive weight.
    pub weight_and_count: (Dyadic, usize),
    pub sum_of_squares: Dyadic,
}

/// A copy of the row at `index` in the whole data set.
#[derive(Serialize, Deserialize)]
pub struct RowMessage {
    pub index: usize,
    pub values: Vec<f64>,
    pub weight: f64,
}

/// A candidate for relocation to an empty cluster.
#[derive(Serialize, Deserialize)]
pub struct FarthestRow {
    /// The exact squared distance to the center `label`.
    pub distance: Dyadic,
    /// The index in the whole data set.
    pub row: usize,
    pub label: u32,
}

/// Serializes a request or reply to bytes in the postcard format.
pub fn encode_message(message: &impl Serialize) -> Result<Vec<u8>> {
    let convert_error = |error| Error::InvalidInput(format!("could not encode a message: {error}"));
    let mut bytes = Vec::new();
    reserve_capacity(&mut bytes, postcard::serialized_size(message).map_err(convert_error)?)?;
    postcard::to_extend(message, &mut bytes).map_err(convert_error)?;
    Ok(bytes)
}

/// Deserializes a request or reply from postcard `bytes`. Fails if they come from a different
/// build.
pub fn decode_message<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    // A one-byte integer in the message decodes to eight bytes.
    require_memory(8 * bytes.len())?;
    let convert_error = |_| {
        Error::InvalidInput("the client and the workers run different builds of pykmeans".into())
    };
    postcard::from_bytes(bytes).map_err(convert_error)
}
