//! Keeps tasks' code off a thread that polls or drops one of the pool's futures.
//!
//! A destructor that blocks, or that calls `block_on`, would stall or break an async runtime.

use std::cell::Cell;
use std::mem::ManuallyDrop;

use super::{Engine, Errand, Locked};

type LetGo = Vec<Box<dyn Send>>;

shiftwork_sync::thread_local! {
    static IS_POLLING: Cell<bool> = Cell::new(false);
}
shiftwork_sync::thread_local! {
    /// It is empty while no poll is under way, and so needs no destructor.
    static LET_GO: Cell<ManuallyDrop<LetGo>> = Cell::new(ManuallyDrop::new(Vec::new()));
}

#[inline]
pub(super) fn is_polling() -> bool {
    IS_POLLING.with(Cell::get)
}

/// While it lives, this thread leaves tasks' code to the aides.
pub(crate) struct Polling<'a> {
    engine: &'a Engine,
    was_polling: bool,
}

impl<'a> Polling<'a> {
    #[inline]
    pub(crate) fn start(engine: &'a Engine) -> Self {
        Self { engine, was_polling: IS_POLLING.with(|it| it.replace(true)) }
    }
}

impl Drop for Polling<'_> {
    #[inline]
    fn drop(&mut self) {
        // A pool that has ended has them dropped here, which may let go of more.
        loop {
            let values = ManuallyDrop::into_inner(LET_GO.with(Cell::take));
            if values.is_empty() {
                break;
            }
            self.engine.run_errands(values.into_iter().map(Errand::DropValue).collect());
        }
        IS_POLLING.with(|it| it.set(self.was_polling));
    }
}

/// A future's closure, which a thread that is [`Polling`] does not drop.
pub(crate) struct Awaited<F: Send + 'static>(Option<F>);

impl<F: Send + 'static> Awaited<F> {
    #[inline]
    pub(crate) fn new(task: F) -> Self {
        Self(Some(task))
    }

    #[inline]
    pub(crate) fn into_inner(mut self) -> F {
        self.0.take().expect("only a drop takes it otherwise")
    }
}

impl<F: Send + 'static> Drop for Awaited<F> {
    #[inline]
    fn drop(&mut self) {
        if let Some(task) = self.0.take_if(|_| std::mem::needs_drop::<F>() && is_polling()) {
            let mut values = LET_GO.with(Cell::take);
            values.push(Box::new(task));
            LET_GO.with(|it| it.set(values));
        }
    }
}

/// Takes those errands out of `errands` if this thread polls, unless the pool has ended.
pub(super) fn leave_task_code_to_aides(engine: &Engine, errands: &mut Vec<Errand>) {
    if !is_polling() || !errands.iter().any(Errand::runs_task_code) {
        return;
    }
    let hand_over = |locked: &mut Locked<'_>| {
        if !locked.state.is_closed {
            for errand in errands.extract_if(.., |it| it.runs_task_code()) {
                locked.state.aides.add(errand);
            }
        }
    };
    let more = engine.errands_of(hand_over);
    errands.extend(more);
}
