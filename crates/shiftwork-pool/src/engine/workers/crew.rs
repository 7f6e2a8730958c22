//! What each worker is doing, and who is woken for an entry.
//!
//! Submitter: add the entry; unless a worker is searching, wake one that sleeps. Until that
//!            one has come, do the same for each further entry.
//! Searcher:  stop searching, look for an entry, and sleep, all in one step. If it
//!            took one and more remain, wake a few more.
//! So while an entry is pending and a worker sleeps, another is on its way, and a burst spreads
//! like a tree. While tasks are quick, each side wakes only one, so that a stream costs few
//! wake-ups. The newest sleeper is woken first, which lets the others reach their keep-alive.
//! Checked by `one_idle_worker_serves_one_of_two_submitters` and
//! `searcher_calls_the_next_worker`.
//!
//! Workers above an adaptive pool's limit rest: they sleep among the others, but are not
//! `free`, so nobody is woken on their account. A higher limit counts them as free again,
//! and the rule above does the rest. After shutdown, whoever leaves wakes them.
//! Checked by `resting_worker_is_woken_by_a_higher_limit` and
//! `resting_worker_leaves_with_the_last_busy_one`.

use std::collections::VecDeque;
use std::sync::Arc;

use shiftwork_sync::{Condvar, Tick};

use super::bell::Bell;

/// If more than this end between two workers' starts, tasks are quicker than a wake-up.
const MANY_TASKS: u64 = 32;

#[derive(Default)]
pub(crate) struct Crew {
    /// It includes those being started, and not those resting or dismissed.
    pub(crate) threads: usize,
    /// Threads that are not `Busy`.
    pub(crate) free: usize,
    /// Idle workers above the limit. Which ones they are is left open: a worker takes an
    /// entry only while `free` is above zero.
    pub(crate) resting: usize,
    /// Idle workers that no longer count, and have not noticed yet. The next
    /// free worker to look is one of them.
    pub(crate) dismissed: usize,
    pub(crate) tidying: usize,
    searching: usize,
    /// By the order in which they fell idle.
    asleep: VecDeque<Sleeper>,
    next_rank: u64,
    /// How many tasks had ended when a worker last went from idle to busy.
    ended_at_last_start: u64,
    /// Whether many had ended just before that. Then more workers would only get in each other's way.
    pub(crate) are_tasks_quick: bool,
    /// Idle time before this does not count towards the keep-alive.
    pub(crate) idle_floor: Tick,
}

struct Sleeper {
    wake: Arc<Bell>,
    idle: Idleness,
}

/// One stretch of a worker's idleness. Being woken in vain does not end it.
#[derive(Clone, Copy)]
pub(crate) struct Idleness {
    rank: u64,
    pub(crate) since: Tick,
}

/// What a worker was doing when it last held the lock.
#[derive(Clone, Copy)]
pub(crate) enum WorkerState {
    Busy,
    /// Like `Busy`, but with a `WorkerLocal`'s destructor, which may take as long as a task.
    Tidying,
    /// Free, but in user code, such as a start hook or a waker. No submitter
    /// relies on it to look for an entry.
    Away,
    Searching,
    Asleep(Idleness),
}

/// Whom a submitter must tell of its entry.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Alert {
    Nobody,
    Searcher,
    Sleeper,
}

impl Crew {
    /// Takes a free worker out of its state, so that it can choose the next.
    #[inline]
    pub(crate) fn end_state(&mut self, state: WorkerState) {
        match state {
            WorkerState::Busy | WorkerState::Away => {}
            WorkerState::Tidying => self.tidying -= 1,
            WorkerState::Searching => self.searching -= 1,
            // Whoever wakes a sleeper turns it into a searcher.
            WorkerState::Asleep(idle) => {
                let position = self.position_of(idle);
                if self.asleep.get(position).is_some_and(|it| it.idle.rank == idle.rank) {
                    self.asleep.remove(position);
                } else {
                    self.searching -= 1;
                }
            }
        }
    }

    /// With no worker free, this one is resting or dismissed, and no entry counts on it.
    pub(crate) fn tidy(&mut self) -> WorkerState {
        if self.free == 0 {
            return WorkerState::Away;
        }
        (self.free, self.tidying) = (self.free - 1, self.tidying + 1);
        WorkerState::Tidying
    }

    pub(crate) fn search(&mut self) -> WorkerState {
        self.searching += 1;
        WorkerState::Searching
    }

    pub(crate) fn fall_idle(&mut self, now: Tick) -> Idleness {
        self.next_rank += 1;
        Idleness { rank: self.next_rank, since: now }
    }

    pub(crate) fn sleep(&mut self, idle: Idleness, wake: &Arc<Bell>) -> WorkerState {
        self.asleep.insert(self.position_of(idle), Sleeper { wake: Arc::clone(wake), idle });
        WorkerState::Asleep(idle)
    }

    /// Where it belongs among the sleepers. Workers come and go at the end, as a rule.
    fn position_of(&self, idle: Idleness) -> usize {
        let is_older = |it: &Sleeper| it.idle.rank < idle.rank;
        if self.asleep.back().is_none_or(is_older) {
            return self.asleep.len();
        }
        self.asleep.partition_point(is_older)
    }

    /// Notes that an idle worker has taken a task. Says whether it should call several more.
    pub(crate) fn judge_tasks(&mut self, ended: u64) -> bool {
        let lately = ended - std::mem::replace(&mut self.ended_at_last_start, ended);
        self.are_tasks_quick = lately > MANY_TASKS;
        !self.are_tasks_quick
    }

    #[inline]
    pub(crate) fn ensure_searcher(&mut self) {
        if let Some(bell) = self.choose_searcher(1) {
            bell.condvar.notify_one();
        }
    }

    /// Makes a sleeper a searcher, if fewer than `wanted` search. The caller must notify it.
    #[inline]
    pub(crate) fn choose_searcher(&mut self, wanted: usize) -> Option<Arc<Bell>> {
        if self.searching >= wanted.min(self.free) {
            return None;
        }
        let newest = self.asleep.pop_back()?;
        self.searching += 1;
        Some(newest.wake)
    }

    #[inline]
    pub(crate) fn whom_to_alert(&self) -> Alert {
        if self.free == 0 {
            Alert::Nobody
        } else if self.searching > 0 {
            Alert::Searcher
        } else if self.asleep.is_empty() {
            Alert::Nobody
        } else {
            Alert::Sleeper
        }
    }

    /// Has every sleeper think again about when to leave. Each looks for an entry
    /// first, so it is a searcher, and a manual clock waits for it.
    pub(crate) fn wake_all(&mut self) {
        self.searching += self.asleep.len();
        for sleeper in std::mem::take(&mut self.asleep) {
            sleeper.wake.condvar.notify_one();
        }
    }

    pub(crate) fn sleepers(&self) -> usize {
        self.asleep.len()
    }

    pub(crate) fn with_resting(&self) -> usize {
        self.threads + self.resting
    }

    /// Has that many free workers rest.
    #[inline]
    pub(crate) fn rest(&mut self, workers: usize) {
        self.threads -= workers;
        self.free -= workers;
        self.resting += workers;
    }

    /// Dismisses the resting workers above `max`, and calls back those below `limit`. There
    /// are any to dismiss only after a resize, which has woken them all.
    pub(crate) fn sort_out_resting(&mut self, limit: usize, max: usize) {
        let dismissed = self.with_resting().saturating_sub(max).min(self.resting);
        let recalled = limit.saturating_sub(self.threads).min(self.resting - dismissed);
        self.resting -= dismissed + recalled;
        self.dismissed += dismissed;
        self.threads += recalled;
        self.free += recalled;
    }

    /// Counts out a worker that has no task.
    pub(crate) fn remove_free(&mut self) {
        if self.dismissed > 0 {
            self.dismissed -= 1;
        } else if self.resting > 0 {
            self.resting -= 1;
        } else {
            self.threads -= 1;
            self.free -= 1;
        }
    }

    pub(crate) fn check(&self) {
        assert!(self.free <= self.threads);
        assert!(self.searching + self.asleep.len() <= self.free + self.resting + self.dismissed);
    }

    /// Whether every worker without a task is asleep, and meant to be.
    pub(crate) fn is_still(&self) -> bool {
        self.dismissed + self.tidying == 0 && self.asleep.len() == self.free + self.resting
    }

    /// The sleeper that has been idle for longest, and since when that counts.
    pub(crate) fn longest_idle(&self) -> Option<(&Condvar, Tick)> {
        let oldest = self.asleep.front()?;
        Some((&oldest.wake.condvar, oldest.idle.since.max(self.idle_floor)))
    }
}
