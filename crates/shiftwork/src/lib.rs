#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

#[doc(inline)]
pub use shiftwork_blocking_queue as queue;
// For a missing trait, rustc would else suggest a path through the crate's own name.
#[doc(no_inline)]
pub use shiftwork_blocking_queue::{BlockingQueue, Queue};
#[cfg(feature = "calendar")]
#[doc(inline)]
pub use shiftwork_calendar as calendar;
#[doc(inline)]
pub use shiftwork_delay_heap as delay;
pub use shiftwork_pool::*;
pub use shiftwork_timer::*;

/// Scheduled jobs that can fail, retry, survive a restart, and run once among replicas.
#[cfg(feature = "jobs")]
pub mod jobs {
    pub use shiftwork_jobs::{
        JobBuilder, JobError, JobFailure, JobList, JobOutcome, JobRow, JobRun, JobState, JobStatus,
        Jobs, JobsBuilder, LoadedRow, MemoryStore, Retry, Store, StoreError, every,
    };
    #[cfg(feature = "jobs-postgres")]
    pub use shiftwork_jobs_postgres::PostgresStore;
    #[cfg(feature = "jobs-sqlite")]
    pub use shiftwork_jobs_sqlite::SqliteStore;
}

/// The manual.
///
/// For a plain pool, read [Pools](manual::pools), [Results and panics](manual::tasks) and
/// [Shutdown](manual::shutdown).
// Its snippets need other crates, so `shiftwork-tests` runs them.
#[cfg(all(doc, not(doctest)))]
pub mod manual {
    include!(concat!(env!("OUT_DIR"), "/manual.rs"));
}
