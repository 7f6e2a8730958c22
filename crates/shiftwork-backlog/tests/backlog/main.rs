//! The backlog's promises, with simulated workers and no threads.

mod costs;
mod foreign;
mod halves;
mod long_lanes;
mod model;
mod out_of_turn;
mod overload;
mod rig;
mod shares;
mod turns;
