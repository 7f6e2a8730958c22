//! Runs the errands of a change, once the locks are released.

use std::cell::Cell;
use std::collections::VecDeque;
use std::mem::ManuallyDrop;
use std::sync::Arc;

use shiftwork_task::CancelReason;
use shiftwork_task::internal::set_source;

use super::errand::Errand;
use super::watch::aides;
use super::workers::starts;
use super::{Engine, lifecycle, polling, watch};
use crate::entry::Entry;

/// A fallback may submit, and so evict a task whose fallback does the same. Past this
/// depth, tasks are dropped by the outermost call instead.
const DEEPEST_NESTING: u32 = 16;

type PutOff = Vec<(Arc<Engine>, Vec<Errand>)>;

shiftwork_sync::thread_local! {
    static NESTING: Cell<u32> = Cell::new(0);
}
shiftwork_sync::thread_local! {
    /// It is empty whenever `NESTING` is zero, and so needs no destructor.
    static PUT_OFF: Cell<ManuallyDrop<PutOff>> = Cell::new(ManuallyDrop::new(Vec::new()));
}

fn take_put_off() -> PutOff {
    ManuallyDrop::into_inner(PUT_OFF.with(Cell::take))
}

#[inline(never)]
pub(super) fn run_all(engine: &Engine, mut errands: Vec<Errand>) {
    polling::leave_task_code_to_aides(engine, &mut errands);
    let nesting = NESTING.with(|it| it.replace(it.get() + 1));
    if nesting >= DEEPEST_NESTING {
        let drops = errands
            .extract_if(.., |errand| matches!(errand, Errand::Drop(..) | Errand::KeepHooks(_)));
        let mut put_off = take_put_off();
        put_off.push((engine.share(), drops.collect()));
        PUT_OFF.with(|it| it.set(ManuallyDrop::new(put_off)));
    }
    run_in_turn(engine, errands);
    while let Some(put_off) = (nesting == 0).then(take_put_off).filter(|it| !it.is_empty()) {
        for (engine, errands) in put_off {
            run_in_turn(&engine, errands);
        }
    }
    NESTING.with(|it| it.set(nesting));
}

/// An errand may lead to more, which are run in turn so that the stack stays flat.
fn run_in_turn(engine: &Engine, mut errands: Vec<Errand>) {
    // A manual clock may be waiting for this thread: a free worker, or one with an answer.
    let holds_clock = errands.iter().any(|errand| matches!(errand, Errand::Answer(..)));
    errands.sort_by_key(Errand::turn);
    let mut errands = VecDeque::from(errands);
    let mut run_all = || {
        while let Some(errand) = errands.pop_front() {
            // If an aide fails to start, what comes back is what nobody else can do.
            let may_hand_over = !matches!(errand, Errand::StartAide);
            let mut more = run_one(engine, errand);
            if !more.is_empty() {
                if may_hand_over {
                    polling::leave_task_code_to_aides(engine, &mut more);
                }
                errands.extend(more);
                errands.make_contiguous().sort_by_key(Errand::turn);
            }
        }
    };
    if holds_clock { engine.config.clock.awaited(run_all) } else { run_all() }
}

fn run_one(engine: &Engine, errand: Errand) -> Vec<Errand> {
    let observers = &engine.observers;
    match errand {
        Errand::Drop(Entry { work, stamp }, reason) => {
            observers.announce(observers.discard(work, &stamp, reason));
            observers.panics.guard(|| drop(stamp));
        }
        Errand::Answer(answer, result) => {
            observers.panics.guard(move || answer.give(result));
            if engine.config.clock.is_manual() {
                return engine.errands_of(|locked| locked.state.answers_under_way -= 1);
            }
        }
        Errand::Wake(waker) | Errand::WakeCancelled(waker) => {
            observers.panics.guard(|| waker.wake())
        }
        Errand::DropSpare(spare) => observers.panics.guard(|| drop(spare)),
        Errand::KeepHooks(value) | Errand::DropValue(value) => {
            observers.panics.guard(|| drop(value))
        }
        Errand::Report(panic) => observers.panics.report(panic),
        Errand::Tell(notice) => observers.tell(notice),
        Errand::ReportLongEnd => observers.end_drags_on(),
        Errand::Close => lifecycle::close(engine),
        Errand::Stop => {
            let cancelled = set_source(&engine.stop, CancelReason::ShutDown);
            return cancelled.into_iter().map(Errand::WakeCancelled).collect();
        }
        Errand::StartThreads(threads) => return starts::start_all(engine, threads),
        Errand::StartAide => return aides::start(engine),
        Errand::StartWatch => return watch::start(engine),
    }
    Vec::new()
}
