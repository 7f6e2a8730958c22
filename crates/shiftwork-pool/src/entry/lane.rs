//! A lane as its tasks carry it, and the lanes that the current thread is inside.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::Arc;

/// Every task of a lane holds one. Dropping the last drops the key, which is user code.
pub(crate) type LaneRef = Arc<Lane>;

pub(crate) struct Lane<K: ?Sized = dyn Send + Sync>(pub(crate) shiftwork_backlog::Lane<K>);

shiftwork_sync::thread_local! {
    /// The address of the lane of the innermost task that has one, or zero.
    static INNERMOST: Cell<usize> = Cell::new(0);
}
shiftwork_sync::thread_local! {
    /// Those of the tasks further up the stack. It is freed when it runs empty.
    static OUTER: Cell<ManuallyDrop<Vec<usize>>> = Cell::new(ManuallyDrop::new(Vec::new()));
}

fn with_outer<R>(look: impl FnOnce(&mut Vec<usize>) -> R) -> R {
    OUTER.with(|slot| {
        let mut outer = ManuallyDrop::into_inner(slot.take());
        let result = look(&mut outer);
        if !outer.is_empty() {
            slot.set(ManuallyDrop::new(outer));
        }
        result
    })
}

impl Lane {
    /// Notes that a task of this lane starts on this thread. [`leave`] must follow.
    pub(crate) fn enter(&self) {
        let outer = INNERMOST.with(|it| it.replace(self.0.address()));
        if outer != 0 {
            with_outer(|lanes| lanes.push(outer));
        }
    }

    /// Whether a task of this lane is on this thread's stack.
    pub(crate) fn is_entered(&self) -> bool {
        is_entered(&self.0)
    }
}

/// See [`Lane::is_entered`].
pub(crate) fn is_entered(lane: &shiftwork_backlog::Lane) -> bool {
    INNERMOST.with(Cell::get) == lane.address() || with_outer(|it| it.contains(&lane.address()))
}

pub(crate) fn leave() {
    INNERMOST.with(|it| it.set(with_outer(Vec::pop).unwrap_or(0)));
}

pub(crate) fn is_any_entered() -> bool {
    INNERMOST.with(Cell::get) != 0
}
