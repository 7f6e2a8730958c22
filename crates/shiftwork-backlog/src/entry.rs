//! What crosses the backlog's boundary, and the little that it must know of that.

use shiftwork_sync::Tick;

use crate::lanes::{Lane, Seat};

/// The types that a backlog holds.
pub trait Cargo: Sized + 'static {
    /// The usual work, which is quick to move.
    type Job;
    /// Large work. It is stored apart, so that a job does not pay for its size.
    type Wide;
    /// What is known about one piece of work.
    type Stamp: Stamp;
    /// What a job can be found by. Two names are the same if their addresses are.
    type Name: ?Sized;
    /// Who is told when an entry leaves the line for room.
    type Waiter;
    /// Who is called when a queued entry may be able to start.
    type Helper;
    /// Why a [`ForeignQueue`](crate::ForeignQueue) refuses a job for good.
    type Error;

    /// The job's name, if it has one.
    fn name(job: &Self::Job) -> Option<&Self::Name>;

    /// Keeps a number of the backlog's with a name.
    fn set_note(name: &Self::Name, note: u32);

    /// What [`Self::set_note`] stored last, or anything if it was never called.
    fn note(name: &Self::Name) -> u32;

    /// A hint that `job` will soon be taken.
    #[inline]
    fn prefetch(_job: &Self::Job) {}
}

/// The terms on which an entry waits. They do not change while it is in the backlog.
pub trait Stamp {
    /// A stamp that says nothing but its priority.
    fn plain(priority: i32) -> Self;

    /// Whether [`Self::plain`] would give it back, so that it need not be stored.
    fn is_plain(&self) -> bool;

    /// Higher goes first.
    fn priority(&self) -> i32;

    /// Its lane, which it keeps alive.
    fn lane(&self) -> Option<&Lane>;

    /// [`Tick::NEVER`] if it is not timed.
    fn submitted_at(&self) -> Tick;

    /// The first tick at which it may no longer start.
    fn expires_at(&self) -> Tick;

    /// Whether it is timed, and its wait is a sign of overload.
    fn is_sheddable(&self) -> bool;

    /// Whether it is queued above capacity. Such entries cannot keep a waiter out.
    fn is_surplus(&self) -> bool;
}

/// The time, which is asked for only by a feature that is in use.
pub trait Now {
    /// The same for a whole use of the backlog.
    fn get(&self) -> Tick;
}

impl Now for Tick {
    fn get(&self) -> Tick {
        *self
    }
}

/// Either size of work.
pub enum Work<C: Cargo> {
    /// See [`Cargo::Job`].
    Job(C::Job),
    /// See [`Cargo::Wide`].
    Wide(C::Wide),
}

/// One piece of work, and its terms.
pub struct Entry<C: Cargo> {
    /// What to do.
    pub work: Work<C>,
    /// When, and after whom.
    pub stamp: C::Stamp,
}

impl<C: Cargo> Entry<C> {
    /// The entry of a job.
    #[inline]
    pub fn new(job: C::Job, stamp: C::Stamp) -> Self {
        Self { work: Work::Job(job), stamp }
    }
}

/// An entry that a thread has taken to run. It is filled in place, since passing an entry from
/// call to call costs more than running a tiny task. Its last contents must be gone by then.
pub struct Taken<C: Cargo> {
    /// At most one of `job` and `wide` is there.
    pub job: Option<C::Job>,
    /// See `job`.
    pub wide: Option<C::Wide>,
    /// That of the work.
    pub stamp: C::Stamp,
    /// To be given to [`Outbox::finish`](crate::Outbox::finish) when the work has ended. The
    /// stamp's lane must be kept alive until then.
    pub seat: Option<Seat>,
    /// Whether to drop it instead, because of overload.
    pub is_shed: bool,
}

impl<C: Cargo> Default for Taken<C> {
    #[inline]
    fn default() -> Self {
        Self { job: None, wide: None, stamp: C::Stamp::plain(0), seat: None, is_shed: false }
    }
}

/// An entry that has left without starting.
pub struct Removed<C: Cargo> {
    /// The entry.
    pub entry: Entry<C>,
    /// Whom to tell, if it stood in the line.
    pub waiter: Option<C::Waiter>,
}

/// What has come of a change, for the backlog's user to act on.
pub enum Notice<C: Cargo> {
    /// This waiter's entry has been queued or taken.
    Admitted(C::Waiter),
    /// A foreign queue will never take this waiter's entry.
    Refused(Box<Removed<C>>, C::Error),
    /// The entry that this helper waits for has left its queue, or may be able to start.
    Call(C::Helper),
    /// A foreign queue has given up this spare, which is of no more use.
    Spare(C::Job),
}
