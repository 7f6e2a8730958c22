//! The backlog's promises, with simulated workers and no threads.

mod costs;
mod model;
mod rig;
mod shares;
