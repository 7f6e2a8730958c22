//! What follows from a change: the one place that decides who goes on, and who is woken.
//!
//! Every sleeper checks its condition and sleeps under `state`, and every change to a
//! condition is made under `state`, with one exception: a worker makes room under `front`
//! alone. So while anyone waits for that, `must_settle` sends the workers through here.
//! Checked by `blocked_submitter_is_woken_by_a_pop`.

use shiftwork_backlog::Opening;
use shiftwork_sync::tally::Relaxed;

use super::Locked;
use super::workers::crew::Alert;
use crate::rules::Load;

impl Locked<'_> {
    #[inline]
    pub(super) fn settle(&mut self) {
        self.hand_out();
        let load = self.load();
        self.wake_workers(load);
        self.wake_callers(load);
        self.settle_metrics();
        // This comes last, since even reading the backlog's age may sort an entry.
        self.renew_fast_paths(load);
        if shiftwork_backlog::IS_CHECKED {
            self.check();
        }
    }

    /// Holds the pool to its invariants. That visits every entry, so a long backlog is spared,
    /// and a long life is only sampled.
    fn check(&mut self) {
        self.state.settles += 1;
        let (load, settles) = (self.load(), self.state.settles);
        let accepted = load.pending + load.held;
        assert!(self.unfinished() >= accepted as u64);
        self.state.crew.check();
        if accepted + self.front.outbox.waiting() < 200 && (settles < 1000 || settles % 61 == 0) {
            self.backlog().check();
        }
    }

    /// Gives out the room, the workers and the threads that there are. Doing it twice
    /// adds no more errands.
    #[inline]
    pub(super) fn hand_out(&mut self) {
        let limits = &self.state.limits;
        if self.state.crew.threads > limits.limit || self.state.crew.resting > 0 {
            let surplus = limits.idle_above_limit(self.load());
            self.state.crew.rest(surplus);
            self.state.crew.sort_out_resting(limits.limit, limits.max);
        }
        self.backlog().hand_out();
        if self.state.crew.threads < self.state.limits.limit {
            self.start_threads_for_backlog();
        }
        while let Some(notice) = self.backlog().next_notice() {
            self.heed(notice);
        }
        if self.state.rounds.is_some() {
            self.start_rounds();
        }
        self.call_aides();
        self.set_watch();
    }

    #[inline]
    fn wake_workers(&mut self, load: Load) {
        let state = &mut *self.state;
        if load.pending > 0 {
            state.crew.ensure_searcher();
        }
        state.to_alert = state.crew.whom_to_alert();
        if load.pending > 0 && state.to_alert == Alert::Searcher {
            state.to_alert = Alert::Nobody;
            self.engine.work_hint.store(1, Relaxed);
        }
    }

    /// Renews what the paths that take one lock go by.
    #[inline]
    fn renew_fast_paths(&mut self, load: Load) {
        let (state, front) = (&mut *self.state, &mut *self.front);
        // Only a change tries again for a watch that could not start.
        let lacks_rounds = state.rounds.is_some() && self.engine.lacks_watch.load(Relaxed);
        front.must_settle =
            front.outbox.needs_inbox() || load.threads > state.limits.limit || lacks_rounds;

        let is_open = !state.life.is_shut_down() && !state.has_only_unproven_threads();
        let opening = if is_open { state.limits.opening(load) } else { Opening::Closed };
        self.backlog().reopen(opening);
        let urgency = self.state.inbox.urgency();
        if self.engine.config.has_priorities && self.engine.urgency.load(Relaxed) != urgency {
            self.engine.urgency.store(urgency, Relaxed);
        }
    }

    #[inline]
    fn wake_callers(&mut self, load: Load) {
        self.note_if_idle(load);
        let (engine, state) = (self.engine, &mut *self.state);
        if state.clock_is_waiting {
            state.clock_is_waiting = false;
            engine.config.clock.report_progress();
        }
    }
}
