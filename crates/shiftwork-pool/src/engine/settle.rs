//! What follows from a change: the one place that decides who goes on, and who is woken.
//!
//! Every sleeper checks its condition and sleeps under `state`, and every change to a
//! condition is made under `state`, with one exception: a worker makes room under `front`
//! alone. So while anyone waits for that, `must_settle` sends the workers through here.
//! Checked by `blocked_submitter_is_woken_by_a_pop`.

use shiftwork_sync::tally::Relaxed;

use super::Locked;
use super::crew::Alert;
use super::errand::Errand;
use crate::rules::Load;

impl Locked<'_> {
    #[inline]
    pub(super) fn settle(&mut self) {
        self.hand_out();
        if self.engine.config.has_priorities {
            self.backlog().allow_ranking();
        }
        let load = self.load();
        self.wake_workers(load);
        self.renew_fast_paths(load);
        self.wake_callers(load);
        self.settle_metrics();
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
        self.backlog().promise();
        self.start_threads_for_backlog();
        if self.sorted().waiting > 0 {
            self.serve_line();
        }
        if self.state.rounds.is_some() {
            self.start_rounds();
        }
        self.call_aides();
        self.set_watch();

        let sorted = &mut self.front.outbox.sorted;
        if !sorted.wakers.is_empty() {
            self.errands.extend(sorted.wakers.drain(..).map(Errand::Wake));
        }
        if let Some(custom) = &mut sorted.custom {
            self.errands
                .extend(custom.take_litter(&sorted.nodes, sorted.queued).map(Errand::DropSpares));
        }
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
        let sorted = &front.outbox.sorted;
        let needs_both_locks = sorted.waiting > 0 || sorted.custom.is_some();
        // Only a change tries again for a watch that could not start.
        let lacks_rounds = state.rounds.is_some() && self.engine.lacks_watch.load(Relaxed);
        front.must_settle = needs_both_locks
            || sorted.helpers > 0
            || load.threads > state.limits.limit
            || lacks_rounds;

        let is_open =
            !needs_both_locks && !state.life.is_shut_down() && !state.has_only_unproven_threads();
        let room = state.limits.sure_room(load, state.capacity).saturating_sub(load.pending);
        let clamp = |room| u32::try_from(room).unwrap_or(u32::MAX);
        state.sure_room = if is_open { clamp(room) } else { 0 };
        if sorted.lanes.is_in_use {
            let in_lanes = clamp(state.limits.sure_room_in_lanes(load, state.capacity));
            state.room_kept_from_lanes = state.sure_room.saturating_sub(in_lanes);
        }
        if self.engine.config.has_priorities
            && self.engine.urgency.load(Relaxed) != state.inbox.urgency.into()
        {
            self.engine.urgency.store(state.inbox.urgency.into(), Relaxed);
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
