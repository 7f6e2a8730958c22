//! What a change leaves to be done outside the locks, since it runs user code.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::Waker;

use shiftwork_task::internal::Ending;
use shiftwork_task::{DropReason, Job, Panic};

use super::{Engine, Locked, starts, watch};
use crate::answer::{Admitted, Answer};
use crate::backlog::Removed;
use crate::entry::{Entry, Runnable};

#[allow(clippy::large_enum_variant, reason = "a box would cost each dropped task an allocation")]
pub(super) enum Errand {
    /// It has been claimed and counted.
    Drop(Entry, DropReason),
    Answer(Arc<Answer>, Admitted),
    Wake(Waker),
    DropSpares(Vec<Job>),
    Report(Panic),
    StartThreads(Vec<starts::Reservation>),
    StartWatch,
}

impl Locked<'_> {
    /// Counts an entry that will never run, and has it dropped. Says whether that is
    /// for `reason`, and not because its handle has cancelled it already.
    pub(super) fn drop_later(&mut self, mut entry: Entry, reason: DropReason) -> bool {
        let has_claim = entry.work.claim();
        let reason = if has_claim { reason } else { DropReason::Cancelled };
        self.front.endings.count(Ending::Dropped(reason));
        self.errands.push(Errand::Drop(entry, reason));
        has_claim
    }

    /// Like [`Self::drop_later`]. To a waiter, that looks as if it had been accepted first.
    pub(super) fn drop_removed(&mut self, removed: Removed, reason: DropReason) -> bool {
        let has_claim = self.drop_later(removed.entry, reason);
        if let Some(answer) = removed.waiter {
            self.state.submitted += 1;
            self.answer_later(answer, Ok(()));
        }
        has_claim
    }

    pub(super) fn answer_later(&mut self, answer: Option<Arc<Answer>>, result: Admitted) {
        if let Some(answer) = answer {
            self.state.answers_under_way += usize::from(self.engine.config.clock.is_manual());
            self.errands.push(Errand::Answer(answer, result));
        }
    }
}

/// An errand may lead to more, which are run in turn so that the stack stays flat.
#[inline(never)]
pub(super) fn run_all(engine: &Engine, errands: Vec<Errand>) {
    let (observers, clock) = (&engine.observers, &engine.config.clock);
    let mut errands = VecDeque::from(errands);
    // A manual clock may be waiting for this thread: a free worker, or one with an answer.
    let holds_clock = errands.iter().any(|errand| matches!(errand, Errand::Answer(..)));
    let mut run = || {
        while let Some(errand) = errands.pop_front() {
            match errand {
                Errand::Drop(Entry { work, stamp }, reason) => {
                    observers.announce(observers.discard(work, &stamp, reason));
                    observers.panics.guard(|| drop(stamp));
                }
                Errand::Answer(answer, result) => {
                    observers.panics.guard(move || answer.give(result));
                    if clock.is_manual() {
                        let count = |locked: &mut Locked<'_>| locked.state.answers_under_way -= 1;
                        errands.extend(engine.change_locked(&mut engine.state.lock(), count).1);
                    }
                }
                Errand::Wake(waker) => observers.panics.guard(|| waker.wake()),
                Errand::DropSpares(spares) => {
                    spares.into_iter().for_each(|spare| observers.panics.guard(|| drop(spare)));
                }
                Errand::Report(panic) => observers.panics.report(panic),
                Errand::StartThreads(threads) => errands.extend(starts::start_all(engine, threads)),
                Errand::StartWatch => errands.extend(watch::start(engine)),
            }
        }
    };
    if holds_clock { clock.awaited(run) } else { run() }
}
