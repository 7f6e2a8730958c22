//! The gauges that follow the pool's limits and its line.

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Levels {
    pub(crate) core_threads: usize,
    pub(crate) max_threads: usize,
    pub(crate) thread_limit: usize,
    pub(crate) queue_capacity: Option<usize>,
    pub(crate) waiting_for_room: usize,
}

impl Levels {
    pub(crate) const ZERO: Self = Self {
        core_threads: 0,
        max_threads: 0,
        thread_limit: 0,
        queue_capacity: Some(0),
        waiting_for_room: 0,
    };
}
