//! Where a task's work waits to run, and its result to be taken.

use std::mem;

use shiftwork_sync::Mutex;

use super::{Context, Outcome, TaskInfo, Work};
use crate::panic::contain;
use crate::{DropReason, TaskError};

/// Takes the errors that no handle will see.
type Unobserved<'a> = &'a dyn Fn(TaskError);

/// A cell, with its types erased. No method unwinds.
pub trait Body: Send + Sync {
    /// Runs the work and stores the result. The caller has won the claim.
    fn run(&self, info: &TaskInfo, unobserved: Unobserved<'_>) -> Outcome;

    /// Drops the work and stores the reason. The caller has won the claim.
    fn discard(&self, reason: DropReason, unobserved: Unobserved<'_>);

    /// Drops the result, now or when it comes. Returns a stored error, or the
    /// panic of a stored value's destructor.
    fn abandon_result(&self) -> Option<TaskError>;

    fn is_empty(&self) -> bool;
}

/// A cell, with all but its result's type erased.
pub(crate) trait Output<T>: Body {
    fn take_result(&self) -> Option<Result<T, TaskError>>;
}

pub(super) struct Cell<W: Work>(Mutex<Contents<W>>);

struct Contents<W: Work> {
    stage: Stage<W>,
    /// Whether a handle wants the result.
    awaited: bool,
}

enum Stage<W: Work> {
    Ready(W, Context),
    Ended(Result<W::Output, TaskError>),
    Empty,
}

impl<W: Work> Cell<W> {
    pub(super) fn new(work: W, awaited: bool) -> Self {
        Self(Mutex::new(Contents { stage: Stage::Ready(work, Context::current()), awaited }))
    }

    /// The caller has won the claim.
    pub(super) fn take_work(&self) -> (W, Context) {
        match mem::replace(&mut self.0.lock().stage, Stage::Empty) {
            Stage::Ready(work, context) => (work, context),
            Stage::Ended(_) | Stage::Empty => unreachable!("a task is claimed only once"),
        }
    }

    fn store(&self, result: Result<W::Output, TaskError>, unobserved: Unobserved<'_>) {
        let mut contents = self.0.lock();
        if contents.awaited {
            contents.stage = Stage::Ended(result);
            return;
        }
        drop(contents);
        if let Some(error) = dispose(result) {
            unobserved(error);
        }
    }
}

impl<W: Work> Contents<W> {
    fn take_result(&mut self) -> Option<Result<W::Output, TaskError>> {
        match mem::replace(&mut self.stage, Stage::Empty) {
            Stage::Ended(result) => Some(result),
            other => {
                self.stage = other;
                None
            }
        }
    }
}

fn dispose<T>(result: Result<T, TaskError>) -> Option<TaskError> {
    result.and_then(|value| contain(|| drop(value)).map_err(TaskError::Panicked)).err()
}

impl<W: Work> Body for Cell<W> {
    fn run(&self, info: &TaskInfo, unobserved: Unobserved<'_>) -> Outcome {
        let (work, context) = self.take_work();
        let result = contain(move || context.enter(|| work.run()));
        let outcome = if result.is_ok() { Outcome::Completed } else { Outcome::Panicked };
        let result = result.map_err(|panic| TaskError::Panicked(panic.in_task(info.name())));
        self.store(result, unobserved);
        outcome
    }

    fn discard(&self, reason: DropReason, unobserved: Unobserved<'_>) {
        let (work, context) = self.take_work();
        if let Err(panic) = contain(move || context.enter(|| work.discard(reason))) {
            unobserved(TaskError::Panicked(panic));
        }
        self.store(Err(TaskError::Dropped(reason)), unobserved);
    }

    fn abandon_result(&self) -> Option<TaskError> {
        let mut contents = self.0.lock();
        contents.awaited = false;
        let result = contents.take_result();
        drop(contents);
        dispose(result?)
    }

    fn is_empty(&self) -> bool {
        matches!(self.0.lock().stage, Stage::Empty)
    }
}

impl<W: Work> Output<W::Output> for Cell<W> {
    fn take_result(&self) -> Option<Result<W::Output, TaskError>> {
        self.0.lock().take_result()
    }
}
