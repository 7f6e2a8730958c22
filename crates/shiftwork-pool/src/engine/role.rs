//! What the current thread is to a pool.

use std::cell::Cell;

/// How many tasks may run inside one another because a policy said so.
const DEEPEST_NESTING: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// It is inside the pool's thread factory, or in its start hook.
    Starting,
    Worker,
    /// One of the pool's threads that runs no task: the watch, an aide, or a worker that has left.
    Aside,
    /// An outside thread that runs a task of the pool, because a policy said so.
    Guest,
}

impl Role {
    /// That of a worker that has left. On Windows no thread can start while its thread-locals are
    /// destroyed, so there it must still run the tasks that it joins.
    pub(super) const LEFT: Self = if cfg!(windows) { Self::Starting } else { Self::Aside };
}

shiftwork_sync::thread_local! {
    /// The number of the pool that may be waiting for this thread, or zero.
    static ROLE: Cell<(u64, Role)> = Cell::new((0, Role::Aside));
}
shiftwork_sync::thread_local! {
    /// The pools whose tasks this thread runs as their submitter, and then zeros.
    static HOSTS: [Cell<u64>; DEEPEST_NESTING] = [const { Cell::new(0) }; DEEPEST_NESTING];
}

#[inline]
pub(super) fn of_this_thread(pool: u64) -> Option<Role> {
    let (its_pool, role) = ROLE.with(Cell::get);
    if its_pool == pool {
        return Some(role);
    }
    HOSTS
        .with(|hosts| hosts.iter().map(Cell::get).take_while(|&it| it != 0).any(|it| it == pool))
        .then_some(Role::Guest)
}

/// It lasts while the thread's thread-locals are destroyed.
pub(super) fn take_for_good(pool: u64, role: Role) {
    ROLE.with(|it| it.set((pool, role)));
}

/// Calls the pool's factory, which must not unwind, as one of the pool's own threads.
pub(super) fn in_factory<R>(pool: u64, call: impl FnOnce() -> R) -> R {
    let role = of_this_thread(pool).filter(|&it| it == Role::Aside).unwrap_or(Role::Starting);
    let outer = ROLE.with(|it| it.replace((pool, role)));
    let result = call();
    ROLE.with(|it| it.set(outer));
    result
}

/// This thread's run of a task that it has submitted.
pub(super) struct OnSubmitter(usize);

impl OnSubmitter {
    /// `None` if such runs are nested deeply enough.
    pub(super) fn enter(pool: u64) -> Option<Self> {
        HOSTS.with(|hosts| {
            let depth = hosts.iter().position(|host| host.get() == 0)?;
            hosts[depth].set(pool);
            Some(Self(depth))
        })
    }
}

impl Drop for OnSubmitter {
    fn drop(&mut self) {
        HOSTS.with(|hosts| hosts[self.0].set(0));
    }
}
