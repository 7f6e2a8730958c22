//! An entry that stands for closures which wait outside the backlog, in a scope's stacks.
//!
//! The pool counts an offer as one task, and one closure is always kept back for it. A thread that
//! takes it has a [`Turn`], in which it runs that closure and perhaps more, each between the hooks.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::Arc;

use shiftwork_task::Job;
use shiftwork_task::internal::{Dispatch, Ending, Finished};

use crate::now::Now;
use crate::observe::{Observers, RunLog};

/// What a thread needs to run a closure as a task of the pool.
pub(crate) struct Turn<'a> {
    pub(crate) log: Option<&'a RunLog>,
    pub(crate) now: &'a Now<'a>,
}

pub(crate) trait Offered {
    /// Runs at least one closure, and counts all but the last, whose ending it returns.
    fn take_turn(self: Arc<Self>, turn: &Turn<'_>) -> Ending;
}

shiftwork_sync::thread_local! {
    /// From the job of an offer to [`take`], which has just run that.
    static REVEALED: Cell<ManuallyDrop<Option<Arc<dyn Offered>>>> = Cell::new(ManuallyDrop::new(None));
}

/// All that the job of an offer does.
pub(crate) fn reveal(offered: Arc<dyn Offered>) {
    REVEALED.with(|slot| slot.set(ManuallyDrop::new(Some(offered))));
}

/// Takes the place of [`Observers::run`] for a job whose stamp says that it is an offer.
#[inline(never)]
pub(crate) fn take(job: Job, observers: &Observers, turn: &Turn<'_>) -> Finished {
    let mut finished = job.dispatch(&|panic| observers.panics.report(panic));
    if let Some(offered) = ManuallyDrop::into_inner(REVEALED.with(Cell::take)) {
        finished.ending = offered.take_turn(turn);
    }
    finished
}
