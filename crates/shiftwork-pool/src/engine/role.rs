//! What the current thread is to a pool.

use std::cell::Cell;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// A worker, or a thread that is inside the pool's thread factory.
    Worker,
    /// It never runs a task.
    Watch,
}

shiftwork_sync::thread_local! {
    /// The number of the pool that may be waiting for this thread, or zero.
    static ROLE: Cell<(u64, Role)> = Cell::new((0, Role::Worker));
}

#[inline]
pub(super) fn of_this_thread(pool: u64) -> Option<Role> {
    let (its_pool, role) = ROLE.with(Cell::get);
    (its_pool == pool).then_some(role)
}

/// It lasts while the thread's thread-locals are destroyed.
pub(super) fn take_for_good(pool: u64, role: Role) {
    ROLE.with(|it| it.set((pool, role)));
}

/// Calls `call`, which must not unwind, as one of the pool's own threads.
pub(super) fn borrow<R>(pool: u64, call: impl FnOnce() -> R) -> R {
    let role = of_this_thread(pool).unwrap_or(Role::Worker);
    let outer = ROLE.with(|it| it.replace((pool, role)));
    let result = call();
    ROLE.with(|it| it.set(outer));
    result
}
