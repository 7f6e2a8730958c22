//! What users hold and call. It turns closures and options into entries for the engine.

pub(crate) mod builder;
pub(crate) mod futures;
pub(crate) mod handle;
pub(crate) mod lanes;
pub(crate) mod options;
pub(crate) mod pool;
pub mod rejection;
pub(crate) mod shedding;
pub(crate) mod stats;
pub(crate) mod submit;
pub(crate) mod task_builder;
