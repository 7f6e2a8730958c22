//! The submitters' side of the pool's own first-in-first-out queue.
//!
//! Submitters fill a chunk under one lock. Workers empty another under a second
//! lock, and come here only to trade it for the next. So the two sides meet once
//! per chunk, not once per job.

use std::collections::VecDeque;
use std::mem;

use shiftwork_task::Job;

const CHUNK: usize = 1024;
const SPARE_CHUNKS: usize = 4;

#[derive(Default)]
#[repr(C)] // `newest` shares a cache line with the lock.
pub(super) struct Chunks {
    newest: Vec<Job>,
    /// Oldest first. Each holds exactly `CHUNK` jobs.
    full: VecDeque<Vec<Job>>,
    spare: Vec<Vec<Job>>,
}

impl Chunks {
    pub(super) fn len(&self) -> usize {
        self.full.len() * CHUNK + self.newest.len()
    }

    #[inline]
    pub(super) fn push(&mut self, job: Job) {
        if self.newest.len() == CHUNK {
            self.start_chunk();
        }
        self.newest.push(job);
    }

    #[cold]
    fn start_chunk(&mut self) {
        let empty = self.spare.pop().unwrap_or_else(|| Vec::with_capacity(CHUNK));
        self.full.push_back(mem::replace(&mut self.newest, empty));
    }

    /// Trades `empty` for the oldest chunk, which is empty only if all are.
    pub(super) fn trade(&mut self, empty: &mut VecDeque<Job>) {
        if self.full.is_empty() && self.newest.is_empty() {
            return;
        }
        let used = Vec::from(mem::take(empty));
        let Some(oldest) = self.full.pop_front() else {
            *empty = mem::replace(&mut self.newest, used).into();
            return;
        };
        *empty = oldest.into();
        if self.spare.len() < SPARE_CHUNKS {
            self.spare.push(used);
        }
        if self.full.is_empty() {
            self.full.shrink_to(SPARE_CHUNKS);
        }
    }

    /// Takes out every job, oldest first.
    pub(super) fn take_all(&mut self) -> impl Iterator<Item = Job> + use<> {
        mem::take(&mut self.full).into_iter().flatten().chain(mem::take(&mut self.newest))
    }
}
