//! An entry's way in: to an idle worker, a new thread, the queue or the line, or back out.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use shiftwork_backlog::{Place, Room, Stage, Stamp as _};
use shiftwork_sync::tally::Relaxed;
use shiftwork_sync::{Deadline, MutexGuard};
use shiftwork_task::internal::Dispatch;
use shiftwork_task::{DropReason, Job, RejectReason, Rejected};

use super::workers::crew::Alert;
use super::workers::starts;
use super::workers::starts::Reservation;
use super::{Engine, Locked, State, polling};
use crate::engine::answer::Answer;
use crate::entry::custom_queue::NotQueued;
use crate::entry::{Entry, Kept, PoolEntry, Runnable, Stamp};
use crate::rules::{Admission, Limits};

/// How long a submitter waits to learn whether the pool's first thread starts.
/// It is limited since a factory might be waiting for that very submitter.
const FIRST_THREAD_WAIT: Duration = Duration::from_millis(100);

/// What to do if there is no place for an entry.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum WhenFull {
    Refuse,
    Discard,
    Evict,
    /// Queue it above capacity.
    Exceed,
    /// Stand in the line, while the submitter blocks until this deadline.
    Block(Deadline),
    /// Stand in the line, while the submitter goes on.
    Line,
}

/// An entry's place in the line for room.
#[derive(Clone)]
pub(crate) struct PlaceInLine {
    pub(crate) answer: Arc<Answer>,
    pub(super) place: Place,
}

pub(crate) struct Refusal {
    pub(crate) entry: Entry,
    pub(crate) reason: RejectReason,
    /// Why the thread that would have taken the entry did not start.
    pub(crate) start_error: Option<io::Error>,
}

impl Refusal {
    pub(crate) fn new(entry: Entry, reason: RejectReason) -> Self {
        Self { entry, reason, start_error: None }
    }

    pub(crate) fn into_rejected(self) -> Rejected {
        let job = self.entry.into_job();
        match (self.reason, self.start_error) {
            (RejectReason::Full | RejectReason::NoThread, Some(error)) => {
                Rejected::no_thread(job, error)
            }
            _ => Rejected::new(job, self.reason),
        }
    }
}

/// The terms of one attempt to place an entry.
#[derive(Clone, Copy)]
struct Attempt {
    when_full: WhenFull,
    /// False once a thread has failed to start for this entry.
    may_grow: bool,
    /// Whether to wait rather than rely on threads that may yet fail to start.
    awaits_first_thread: bool,
}

/// How an attempt ended.
enum Placed {
    Accepted,
    InLine(PlaceInLine),
    WithNewThread(Reservation),
    AwaitFirstThread(Entry),
    Not(Entry, NotQueued),
}

/// The submitters' lock, with room for one entry.
pub(crate) struct SureRoom<'a> {
    engine: &'a Engine,
    state: MutexGuard<'a, State>,
    room: shiftwork_backlog::SureRoom,
}

/// Finds room for an entry with `stamp` if that takes no decision.
#[inline(always)]
pub(crate) fn sure_room<'a>(
    engine: &'a Engine,
    stamp: &Stamp,
    job: Option<&Job>,
) -> Option<SureRoom<'a>> {
    let state = engine.state.lock();
    if let Some(job) = job
        && job.is_called_off()
    {
        return None;
    }
    let room = state.inbox.sure_room(stamp)?;
    state.watch.covers(stamp.expires_at).then_some(SureRoom { engine, state, room })
}

impl SureRoom<'_> {
    #[inline(always)]
    pub(crate) fn push(self, work: Kept<impl Runnable>, stamp: Kept<Stamp>) {
        let Self { engine, mut state, room } = self;
        if state.inbox.push(room, Kept::new(Kept::into_inner(work).into_work()), stamp) {
            engine.urgency.store(state.inbox.urgency(), Relaxed);
        }
        state.accepted.add_one();
        if state.to_alert != Alert::Nobody {
            alert(engine, state);
        }
    }
}

fn alert(engine: &Engine, mut state: MutexGuard<'_, State>) {
    if std::mem::replace(&mut state.to_alert, Alert::Nobody) == Alert::Sleeper {
        // Waking takes a while, which a submitter with a burst can use to wake the next.
        let chosen = state.crew.choose_searcher(usize::MAX);
        if chosen.is_some() && !state.crew.are_tasks_quick {
            state.to_alert = Alert::Sleeper;
        }
        drop(state);
        if let Some(bell) = chosen {
            bell.condvar.notify_one();
        }
    } else {
        // The searcher's first act is to take the lock.
        drop(state);
        engine.work_hint.store(1, Relaxed);
    }
}

/// Accepts `entry`, gives it a place in the line, or gives it back. It knows
/// nothing of rejection policies.
///
/// # Panics
///
/// If a custom queue does. The entry is discarded.
#[allow(clippy::result_large_err)]
pub(crate) fn admit(
    engine: &Engine,
    mut entry: Entry,
    when_full: WhenFull,
) -> Result<Option<PlaceInLine>, Refusal> {
    if engine.config.has_custom_queue {
        entry = entry.with_task();
    }
    let mut start_error = None;
    // A submitter that goes on beside its waiter never blocks at all.
    let mut awaits_first_thread = when_full != WhenFull::Line && !polling::is_polling();
    loop {
        let attempt = Attempt { when_full, may_grow: start_error.is_none(), awaits_first_thread };
        entry = match engine.change(|locked| locked.place(entry, attempt)) {
            Placed::Accepted => return Ok(None),
            Placed::InLine(place) => return Ok(Some(place)),
            Placed::Not(entry, NotQueued::Refused(reason)) => {
                return Err(Refusal { entry, reason, start_error });
            }
            Placed::Not(entry, NotQueued::Panicked(panic)) => {
                discard(engine, entry);
                panic.resume()
            }
            Placed::AwaitFirstThread(entry) => {
                awaits_first_thread = await_first_thread(engine, when_full);
                entry
            }
            Placed::WithNewThread(reservation) => {
                let (started, errands) = starts::start(engine, reservation);
                engine.run_errands(errands);
                let Err((error, Some(entry))) = started else { return Ok(None) };
                start_error = Some(error);
                entry
            }
        };
    }
}

/// Takes a waiter out of the line, unless it has been answered.
pub(crate) fn leave_line(engine: &Engine, place: &PlaceInLine) -> Option<Entry> {
    let removed =
        engine.change(|locked| locked.backlog().remove(place.place, Some(Stage::Waiting)));
    removed.map(|removed| removed.entry)
}

/// Whether someone stands in the line.
pub(crate) fn has_line(engine: &Engine) -> bool {
    engine.front.lock().outbox.waiting() > 0
}

/// Whether an entry would probably be accepted now.
pub(crate) fn seems_to_have_room(engine: &Engine) -> bool {
    engine.change(|locked| locked.admission(&Stamp::BLANK, true) != Admission::Nowhere)
}

/// Drops an entry that was never accepted.
pub(crate) fn discard(engine: &Engine, entry: Entry) {
    engine.change(|locked| locked.discard(entry));
}

/// Counts a task that was never accepted, and is out of the pool's hands.
pub(crate) fn count_unaccepted(engine: &Engine, reason: DropReason) {
    engine.change(|locked| locked.count_unaccepted(reason));
    engine.observers.left_unrun(reason);
}

/// An entry queued behind a thread that then fails to start would be stranded.
/// Says whether the submitter may wait like that once more.
/// Checked by `job_is_not_queued_behind_a_failing_start`.
fn await_first_thread(engine: &Engine, when_full: WhenFull) -> bool {
    let mut state = engine.state.lock();
    let mut deadline = Deadline::after(FIRST_THREAD_WAIT);
    if let WhenFull::Block(callers) = when_full {
        deadline = deadline.min(callers);
    }
    while state.has_only_unproven_threads() && !state.life.is_shut_down() {
        if deadline.has_passed() || engine.is_own_thread() {
            return false;
        }
        engine.state_changed.wait_until(&mut state, deadline);
    }
    !state.life.is_shut_down()
}

impl Locked<'_> {
    fn discard(&mut self, entry: Entry) {
        self.drop_unaccepted(entry, DropReason::Discarded);
    }

    /// Where the rules send an entry with `stamp`. A custom queue counts as full.
    #[inline]
    fn admission(&mut self, stamp: &Stamp, may_grow: bool) -> Admission {
        let Room { may_start, may_queue } = self.backlog().room(stamp.lane());
        let (limits, load) = (self.state.limits, self.load());
        match (may_start, may_grow) {
            (false, _) => Limits::admit_held(!may_queue),
            (true, true) => limits.admit(load, !may_queue),
            (true, false) => limits.without_growth(load).admit(load, !may_queue),
        }
    }

    /// Whatever room a change makes goes to the line before the locks are released. So
    /// the room that a newcomer finds is of no use to any waiter, and it passes nobody.
    fn place(&mut self, mut entry: Entry, mut attempt: Attempt) -> Placed {
        let refuse = |entry, reason| Placed::Not(entry, NotQueued::Refused(reason));
        if !self.lets_this_thread_in() {
            return refuse(entry, RejectReason::ShutDown);
        }
        attempt.may_grow &= !self.state.starts.awaits_verdict_on_hook();
        // A token is set before its setter looks for the task here, so one of the two sees the other.
        // Checked by `token_set_during_a_submit_frees_the_place`.
        if entry.work.job().is_some_and(Job::is_called_off) {
            self.drop_unaccepted(entry, DropReason::Cancelled);
            return Placed::Accepted;
        }
        if !attempt.may_grow && self.state.crew.threads == 0 {
            return refuse(entry, RejectReason::NoThread);
        }
        loop {
            entry = match self.try_place(entry, attempt) {
                Placed::Not(entry, NotQueued::Refused(RejectReason::Full)) => entry,
                placed => return placed,
            };
            if !self.drop_stale(&entry.stamp) {
                break;
            }
            self.hand_out();
        }
        if self.state.rounds.is_some()
            && self.backlog().room(entry.stamp.lane()).may_start
            && let Some(rounds) = &mut self.state.rounds
        {
            rounds.lacked_room = true;
        }
        let takes_job_back = match attempt.when_full {
            WhenFull::Refuse => return refuse(entry, RejectReason::Full),
            WhenFull::Block(deadline) if deadline.has_passed() => {
                return refuse(entry, RejectReason::TimedOut);
            }
            WhenFull::Discard => {
                self.discard(entry);
                return Placed::Accepted;
            }
            WhenFull::Evict => return self.evict_for(entry),
            WhenFull::Exceed => {
                entry.stamp.is_surplus = true;
                self.state.ledger.accept();
                self.backlog().push(entry);
                return Placed::Accepted;
            }
            WhenFull::Block(_) => true,
            WhenFull::Line => false,
        };
        entry.stamp.outlasts_shutdown |= self.engine.is_in_own_task();
        let answer = Arc::new(Answer::new(takes_job_back));
        let place = self.backlog().push_waiting(entry, Arc::clone(&answer));
        Placed::InLine(PlaceInLine { answer, place })
    }

    fn try_place(&mut self, mut entry: Entry, attempt: Attempt) -> Placed {
        let admission = self.admission(&entry.stamp, attempt.may_grow);
        let tries_custom = self.engine.config.has_custom_queue && {
            let (limits, load) = (self.state.limits, self.load());
            let limits = if attempt.may_grow { limits } else { limits.without_growth(load) };
            limits.admit(load, false) == Admission::Queue
        };
        let relies_on_others = tries_custom || admission != Admission::NewThread;
        if attempt.awaits_first_thread && relies_on_others && self.state.has_only_unproven_threads()
        {
            return Placed::AwaitFirstThread(entry);
        }
        if tries_custom {
            entry = match self.backlog().offer(entry).map_err(|(entry, why)| (entry, why.into())) {
                Ok(()) => {
                    self.state.ledger.accept();
                    return Placed::Accepted;
                }
                Err((entry, NotQueued::Refused(RejectReason::Full | RejectReason::TooLarge)))
                    if admission == Admission::NewThread =>
                {
                    entry
                }
                Err((entry, why)) => return Placed::Not(entry, why),
            };
        }
        if admission == Admission::Nowhere {
            return Placed::Not(entry, NotQueued::Refused(RejectReason::Full));
        }
        self.state.ledger.accept();
        if admission == Admission::NewThread {
            return Placed::WithNewThread(self.reserve_thread(Some(entry)));
        }
        self.backlog().push(entry);
        Placed::Accepted
    }

    /// Drops what has waited too long, and says whether there was any.
    fn drop_stale(&mut self, newcomer: &Stamp) -> bool {
        if self.drop_expired() {
            return true;
        }
        let shed = self.backlog().remove_shed(newcomer.lane());
        shed.map(|removed| self.drop_removed(removed, DropReason::Shed)).is_some()
    }

    /// The place that an eviction frees goes to the evictor, not to the line.
    fn evict_for(&mut self, entry: Entry) -> Placed {
        match self.backlog().push_evicting(entry) {
            Ok(evicted) => {
                self.state.ledger.accept();
                for entry in evicted {
                    self.drop_later(entry, DropReason::Evicted);
                }
                Placed::Accepted
            }
            Err((entry, why)) => Placed::Not(entry, why.into()),
        }
    }
}
