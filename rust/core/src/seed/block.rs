//! A block of rows in this process, with its assignment index.

use crate::assign::strategy::AssignmentIndex;
use crate::data::dataset::Data;
use crate::runtime::engine::Engine;

#[derive(Clone, Copy)]
pub struct LocalSeedRows<'a> {
    pub engine: &'a Engine,
    pub data: Data<'a>,
    pub index: &'a AssignmentIndex<'a>,
    /// The index of the block's first row in the whole data set.
    pub first_row: usize,
}

impl<'a> LocalSeedRows<'a> {
    /// Wraps `data` and its assignment `index` for seeding, as one block that holds the whole data
    /// set.
    pub fn new(engine: &'a Engine, data: Data<'a>, index: &'a AssignmentIndex<'a>) -> Self {
        Self { engine, data, index, first_row: 0 }
    }
}
