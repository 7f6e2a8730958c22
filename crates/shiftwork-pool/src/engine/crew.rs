//! What each worker is doing, and who is woken for a job.
//!
//! Submitter: add the job; unless a worker is searching, call one that sleeps.
//! Searcher:  stop searching, look for a job, and sleep, all in one step. If it
//!            took one and more remain, call the next.
//! So while a job is pending and a worker sleeps, another is on its way, and a
//! stream of jobs costs few wake-ups. The newest sleeper is called first, which
//! lets the others reach their keep-alive under a trickle.
//! Checked by `one_idle_worker_serves_one_of_two_submitters` and
//! `searcher_calls_the_next_worker`.

use std::collections::BTreeMap;
use std::sync::Arc;

use shiftwork_sync::{Condvar, Tick};

use super::Alert;

#[derive(Default)]
pub(super) struct Crew {
    /// It includes those being started, and not those dismissed.
    pub(super) threads: usize,
    /// Threads without a job, whatever their stance.
    pub(super) free: usize,
    /// Idle workers that no longer count, and have not noticed yet. The next
    /// free worker to look is one of them.
    pub(super) dismissed: usize,
    searching: usize,
    /// By the order in which they fell idle.
    asleep: BTreeMap<u64, Sleeper>,
    next_rank: u64,
    /// Idle time before this does not count towards the keep-alive.
    pub(super) idle_floor: Tick,
}

struct Sleeper {
    wake: Arc<Condvar>,
    idle_since: Tick,
}

/// One stretch of a worker's idleness. Being called in vain does not end it.
#[derive(Clone, Copy)]
pub(super) struct Idleness {
    rank: u64,
    pub(super) since: Tick,
}

/// What a worker was doing when it last held the lock.
#[derive(Clone, Copy)]
pub(super) enum Stance {
    Busy,
    /// Free, but in user code, such as a start hook or a waker. No submitter
    /// relies on it to look for a job.
    Distracted,
    Searching,
    Asleep(Idleness),
}

impl Crew {
    /// Takes a free worker out of its stance, so that it can choose the next.
    pub(super) fn leave(&mut self, stance: Stance) {
        match stance {
            Stance::Busy | Stance::Distracted => {}
            Stance::Searching => self.searching -= 1,
            // Whoever calls a sleeper turns it into a searcher.
            Stance::Asleep(idle) => {
                self.searching -= usize::from(self.asleep.remove(&idle.rank).is_none());
            }
        }
    }

    pub(super) fn search(&mut self) -> Stance {
        self.searching += 1;
        Stance::Searching
    }

    pub(super) fn fall_idle(&mut self, now: Tick) -> Idleness {
        self.next_rank += 1;
        Idleness { rank: self.next_rank, since: now }
    }

    pub(super) fn sleep(&mut self, idle: Idleness, wake: &Arc<Condvar>) -> Stance {
        self.asleep.insert(idle.rank, Sleeper { wake: Arc::clone(wake), idle_since: idle.since });
        Stance::Asleep(idle)
    }

    pub(super) fn ensure_searcher(&mut self) {
        if self.searching == 0
            && let Some((_, newest)) = self.asleep.pop_last()
        {
            self.searching += 1;
            newest.wake.notify_one();
        }
    }

    pub(super) fn whom_to_alert(&self) -> Alert {
        if self.searching > 0 {
            Alert::Spinner
        } else if self.asleep.is_empty() {
            Alert::Nobody
        } else {
            Alert::Sleeper
        }
    }

    /// Has every sleeper think again about when to leave. Each looks for a job
    /// first, so it is a searcher, and a manual clock waits for it.
    pub(super) fn rouse_all(&mut self) {
        self.searching += self.asleep.len();
        std::mem::take(&mut self.asleep).values().for_each(|sleeper| sleeper.wake.notify_one());
    }

    /// There is a surplus only after a resize, which has roused them all.
    pub(super) fn dismiss(&mut self, idle_workers: usize) {
        self.threads -= idle_workers;
        self.free -= idle_workers;
        self.dismissed += idle_workers;
    }

    /// Counts out a free worker, or one of those dismissed.
    pub(super) fn remove_free(&mut self) {
        if self.dismissed > 0 {
            self.dismissed -= 1;
        } else {
            self.threads -= 1;
            self.free -= 1;
        }
    }

    /// Whether every free worker is asleep, and meant to be.
    pub(super) fn is_still(&self) -> bool {
        self.dismissed == 0 && self.asleep.len() == self.free
    }

    /// The sleeper that has been idle for longest, and since when that counts.
    pub(super) fn longest_idle(&self) -> Option<(&Condvar, Tick)> {
        let (_, oldest) = self.asleep.first_key_value()?;
        Some((&oldest.wake, oldest.idle_since.max(self.idle_floor)))
    }
}
