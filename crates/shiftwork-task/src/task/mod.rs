//! The state that a job shares with its handle.
//!
//! Running, dropping and cancelling a task all begin by winning its claim, which
//! exactly one of them does. The winner takes the work out of the cell, stores a
//! result, and ends the task. `state.rs` has the table.

mod cell;
pub(crate) mod current;
mod owner;
mod permit;
mod result;
mod state;
mod watchers;

use std::fmt;
use std::sync::Arc;

use shiftwork_sync::tally::{AtomicU32, Relaxed};
use shiftwork_sync::{Mutex, UnsafeCell, prefetch_to_write};

use self::cell::Body;
pub use self::owner::{Help, Need, Owner};
pub use self::permit::Finished;
pub(crate) use self::permit::Permit;
pub use self::result::{Lease, ResultSender};
pub(crate) use self::result::{Receiver, Typed};
pub(crate) use self::state::RELEASED;
use self::state::{ADOPTING, Bits, CLAIMED, ENDED, MOVED, OWNED, State, WAIVED};
use self::watchers::Watchers;
use crate::cancel::CancelReason;
use crate::error::{DropReason, TaskError};
use crate::info::TaskInfo;
use crate::panic::{Report, contain_and_report};

/// A task with a handle, a fallback or a span.
#[repr(C)] // What a worker touches lies together, next to the body.
pub struct Task<B: ?Sized = dyn Body> {
    info: TaskInfo,
    watchers: Mutex<Watchers>,
    owner: OwnerSlot,
    /// A number for the owner's own use.
    note: AtomicU32,
    origin: Origin,
    was_made_with_owner: bool,
    state: State,
    body: B,
}

/// Who made a task, where that matters to an executor.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    Submitter,
    Scope,
    Timer,
}

/// Unless it is filled from the start, it is written once, by whoever raises
/// `ADOPTING`, and read only after `OWNED`.
struct OwnerSlot(UnsafeCell<Option<Arc<dyn Owner>>>);

// SAFETY: the state word orders the one write before every read, and an owner is `Sync`.
#[allow(unsafe_code)]
unsafe impl Sync for OwnerSlot {}

impl<B> Task<B> {
    #[inline]
    fn new(
        body: B,
        bits: Bits,
        origin: Origin,
        info: TaskInfo,
        owner: Option<Arc<dyn Owner>>,
    ) -> Self {
        Self {
            info,
            watchers: Mutex::default(),
            was_made_with_owner: owner.is_some(),
            owner: OwnerSlot(UnsafeCell::new(owner)),
            note: AtomicU32::new(0),
            origin,
            state: State::new(bits),
            body,
        }
    }
}

impl Task {
    /// What its submitter said about it.
    #[inline]
    pub fn info(&self) -> &TaskInfo {
        &self.info
    }

    /// Asks for the memory that running it will write to, from its counts to the start of its work.
    #[inline]
    pub fn prefetch(self: &Arc<Self>) {
        let counts = 2 * size_of::<usize>();
        prefetch_to_write(Arc::as_ptr(self).cast::<u8>().wrapping_sub(counts), 3 * 64);
    }

    /// Whether it has started, or never will.
    #[inline]
    pub fn is_claimed(&self) -> bool {
        self.state.has(CLAIMED)
    }

    /// Whether its handle has resolved.
    #[inline]
    pub fn has_ended(&self) -> bool {
        self.state.has(ENDED)
    }

    /// Whether it borrows from a scope, which waits for it.
    pub fn borrows(&self) -> bool {
        self.origin == Origin::Scope
    }

    /// Whether it is a timer's run, which has waited for its time already.
    #[inline]
    pub fn is_carrier(&self) -> bool {
        self.origin == Origin::Timer
    }

    /// What [`Self::set_note`] stored last. It orders nothing.
    #[inline]
    pub fn note(&self) -> u32 {
        self.note.load(Relaxed)
    }

    /// Stores a number that means nothing to the task.
    #[inline]
    pub fn set_note(&self, note: u32) {
        self.note.store(note, Relaxed);
    }

    /// The pool, scope or timer that it was submitted to.
    #[inline]
    #[allow(unsafe_code)]
    pub fn owner(&self) -> Option<&dyn Owner> {
        let is_owned = self.was_made_with_owner || self.state.has(OWNED);
        // SAFETY: either way, the only write is over.
        is_owned.then(|| self.owner.0.with(|owner| unsafe { &*owner }.as_deref()))?
    }

    /// Gives the task an owner, unless it has one.
    #[allow(unsafe_code)]
    pub fn adopt(&self, owner: Arc<dyn Owner>) {
        if !self.was_made_with_owner && self.state.win(ADOPTING) {
            // SAFETY: only the winner of `ADOPTING` writes, and nobody reads before `OWNED`.
            self.owner.0.with_mut(|slot| unsafe { *slot = Some(owner) });
            self.state.raise(OWNED);
        }
    }

    /// The pool that the task was passed on to last, which then stands in for its owner as its host.
    #[inline]
    pub(crate) fn moved_to(&self) -> Option<Arc<dyn Owner>> {
        if self.state.has(MOVED) { self.latest_host() } else { None }
    }

    /// Drops the task if it has not started, and otherwise sets its token. Says
    /// whether this call kept it from running. No lock may be held.
    pub fn cancel(self: &Arc<Self>) -> bool {
        if self.moved_to().as_deref().or(self.owner()).is_some_and(|host| host.withdraw(self)) {
            return true;
        }
        let mut permit = Permit::new(Arc::clone(self), Some(DropReason::Cancelled));
        let is_prevented = permit.claim();
        drop(permit);
        if !is_prevented {
            self.wake(self.raise_token(CancelReason::Requested));
        }
        is_prevented
    }

    /// Like [`Self::cancel`], but the owner does not hear of it as a failure.
    pub(crate) fn cancel_for_handle(self: &Arc<Self>) -> bool {
        self.state.raise(WAIVED);
        self.cancel()
    }

    #[cold]
    fn pass_on(&self, error: TaskError, report: Report<'_>) {
        match (self.owner(), error) {
            (_, TaskError::Dropped(DropReason::Cancelled)) if self.state.has(WAIVED) => {}
            (Some(owner), error) => contain_and_report(report, || owner.unobserved(error)),
            (None, TaskError::Panicked(panic)) => report(panic),
            (None, TaskError::Dropped(_)) => {}
        }
    }
}

impl<B: ?Sized> fmt::Debug for Task<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Task").field("info", &self.info).finish_non_exhaustive()
    }
}
