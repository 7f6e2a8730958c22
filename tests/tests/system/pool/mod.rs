//! A real pool driven step by step, for the traces and the model to hold to their predictions.

mod board;
mod model;
mod properties;
mod rig;
mod script;

pub(crate) use rig::{PATIENCE, Rig};
pub(crate) use script::{Fate, Phase, Reply, Settings, State, Step, Task};
