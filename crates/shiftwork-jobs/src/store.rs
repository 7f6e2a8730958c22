//! Where the jobs' records are kept, and what a store of your own has to do.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use crate::error::StoreError;
use crate::lock;

/// A table of [`JobRow`]s by name, which several processes may share.
///
/// It knows nothing of what a row means. Every change, a claim too, is a [`load`](Self::load) and
/// then a [`save`](Self::save) that takes effect only if no other came between them.
///
/// Both methods are called on any thread, also inside an async runtime. They must end within a few
/// seconds, since renewals of leases wait behind them. After an error they are called again.
pub trait Store: Send + Sync + 'static {
    /// Reads the row of the job `name`, as the last successful `save` left it.
    ///
    /// # Errors
    ///
    /// If the store cannot be reached, or is of another [format](JobRow::check_format).
    fn load(&self, name: &str) -> Result<LoadedRow, StoreError>;

    /// Writes `row` if there is none of that name, or if that one's revision is one lower, and says
    /// whether it did. The comparison and the write must be one atomic step, which writes nothing
    /// to a table of another format.
    ///
    /// # Errors
    ///
    /// If the store cannot be reached. The write may have taken effect all the same, or do so later.
    fn save(&self, name: &str, row: &JobRow) -> Result<bool, StoreError>;
}

impl<S: Store + ?Sized> Store for Arc<S> {
    fn load(&self, name: &str) -> Result<LoadedRow, StoreError> {
        (**self).load(name)
    }

    fn save(&self, name: &str, row: &JobRow) -> Result<bool, StoreError> {
        (**self).save(name, row)
    }
}

impl<S: Store + ?Sized> Store for Box<S> {
    fn load(&self, name: &str) -> Result<LoadedRow, StoreError> {
        (**self).load(name)
    }

    fn save(&self, name: &str, row: &JobRow) -> Result<bool, StoreError> {
        (**self).save(name, row)
    }
}

/// The answer of [`Store::load`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LoadedRow {
    /// The job's row, if it has one.
    pub row: Option<JobRow>,
    /// What the store's own clock shows. Leases go by that, or without one by each process's.
    pub now: Option<SystemTime>,
}

/// A job's record as it is stored.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JobRow {
    /// Counts the row's writes, from 1.
    pub revision: i64,
    /// A value for each of [`JobRow::INTEGERS`].
    pub integers: Vec<Option<i64>>,
    /// A value for each of [`JobRow::TEXTS`]. None holds a NUL.
    pub texts: Vec<Option<String>>,
}

impl JobRow {
    /// The version of the columns and their meaning, which a store keeps beside its rows.
    pub const FORMAT: i64 = 1;

    /// The names of the columns that hold integers.
    pub const INTEGERS: &[&str] = &[
        "registered_at",
        "jitter_seed",
        "settled_until",
        "next_time",
        "paused",
        "requested_at",
        "claim_for",
        "claim_attempt",
        "claim_missed",
        "claim_by_hand",
        "claim_process",
        "claimed_at",
        "lease_until",
        "waiting_for",
        "waiting_attempt",
        "waiting_missed",
        "waiting_by_hand",
        "waiting_until",
        "last_start",
        "last_duration",
        "last_success",
        "failures_in_a_row",
        "missed",
        "left_out",
    ];

    /// The names of the columns that hold text.
    pub const TEXTS: &[&str] = &["runner", "last_outcome", "last_error"];

    /// `revision`, then [`INTEGERS`](Self::INTEGERS), then [`TEXTS`](Self::TEXTS).
    pub fn columns() -> impl Iterator<Item = &'static str> + Clone {
        ["revision"].iter().chain(Self::INTEGERS).chain(Self::TEXTS).copied()
    }

    /// Checks the version that a store has found beside its rows.
    ///
    /// # Errors
    ///
    /// If this release cannot work with it. The store must then change nothing.
    pub fn check_format(found: i64) -> Result<(), StoreError> {
        let which = if found > Self::FORMAT { "a newer" } else { "an unknown" };
        let cause = || format!("it has version {found}, and this release knows {}", Self::FORMAT);
        match found {
            Self::FORMAT => Ok(()),
            _ => {
                Err(StoreError::new(format_args!("the table of jobs has {which} format"), cause()))
            }
        }
    }
}

/// A store in this process's memory. Clones share their rows, so that in a test several
/// [`Jobs`](crate::Jobs) can play replicas or a restart.
#[derive(Clone, Debug, Default)]
pub struct MemoryStore(Arc<Mutex<HashMap<String, JobRow>>>);

impl MemoryStore {
    /// Creates an empty store.
    #[must_use]
    pub fn new() -> Self {
        Self::default()
    }

    pub(crate) fn forget(&self, name: &str) {
        let mut rows = lock(&self.0);
        rows.remove(name);
        if rows.len() < rows.capacity() / 8 {
            rows.shrink_to_fit();
        }
    }
}

impl Store for MemoryStore {
    fn load(&self, name: &str) -> Result<LoadedRow, StoreError> {
        Ok(LoadedRow { row: lock(&self.0).get(name).cloned(), now: None })
    }

    fn save(&self, name: &str, row: &JobRow) -> Result<bool, StoreError> {
        let mut rows = lock(&self.0);
        let follows = rows.get(name).is_none_or(|old| old.revision + 1 == row.revision);
        if follows {
            rows.insert(name.to_owned(), row.clone());
        }
        Ok(follows)
    }
}
