//! Runs the errands of a change, once the locks are released.

use std::collections::VecDeque;

use super::errand::Errand;
use super::{Engine, Locked, starts, watch};
use crate::entry::Entry;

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
                Errand::SetToken(task) => observers.panics.guard(move || task.set_token()),
                Errand::CloseExits => engine.exits.close(),
                Errand::StartWatch => errands.extend(watch::start(engine)),
            }
        }
    };
    if holds_clock { clock.awaited(run) } else { run() }
}
