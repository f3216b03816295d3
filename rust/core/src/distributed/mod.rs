//! Fits rows that are stored in blocks on several workers. The driver runs the same seeding methods
//! and the same Lloyd loop as a local fit, and turns their queries into messages. Each worker
//! replies by running the code for local rows. The caller transports the messages.

pub mod driver;
pub mod fit;
pub mod lloyd;
pub mod messages;
pub mod seeding;
pub mod worker;
