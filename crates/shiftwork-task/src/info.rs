//! What is known about a task, and how it ended.

use std::borrow::Cow;
use std::panic::Location;

use shiftwork_sync::Tick;

use crate::error::DropReason;

/// What its submitter said about a task.
#[derive(Clone, Debug)]
pub struct TaskInfo {
    name: Option<Cow<'static, str>>,
    priority: i32,
    weight: usize,
    location: Option<&'static Location<'static>>,
}

impl TaskInfo {
    /// The task's name, if it was given one.
    #[must_use]
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// How urgent the task is: higher runs first. The default is 0.
    #[must_use]
    pub fn priority(&self) -> i32 {
        self.priority
    }

    /// The task's size, in a unit that its submitter and a custom queue agree
    /// on. The default is 0.
    #[must_use]
    pub fn weight(&self) -> usize {
        self.weight
    }

    /// Where the task was submitted. A pool that tracks tasks always records it.
    #[must_use]
    pub fn location(&self) -> Option<&'static Location<'static>> {
        self.location
    }
}

/// Writes a [`TaskInfo`], which users can only read.
pub trait Describe: Sized {
    /// Nothing is known.
    const NONE: Self;

    /// Only the place of submission is known.
    #[inline]
    fn at(location: &'static Location<'static>) -> Self {
        let mut info = Self::NONE;
        info.set_location(location);
        info
    }

    /// See [`TaskInfo::name`].
    fn set_name(&mut self, name: Cow<'static, str>);

    /// See [`TaskInfo::priority`].
    fn set_priority(&mut self, priority: i32);

    /// See [`TaskInfo::weight`].
    fn set_weight(&mut self, weight: usize);

    /// See [`TaskInfo::location`].
    fn set_location(&mut self, location: &'static Location<'static>);
}

impl Describe for TaskInfo {
    const NONE: Self = Self { name: None, priority: 0, weight: 0, location: None };

    fn set_name(&mut self, name: Cow<'static, str>) {
        self.name = Some(name);
    }

    #[inline]
    fn set_priority(&mut self, priority: i32) {
        self.priority = priority;
    }

    fn set_weight(&mut self, weight: usize) {
        self.weight = weight;
    }

    #[inline]
    fn set_location(&mut self, location: &'static Location<'static>) {
        self.location = Some(location);
    }
}

/// What travels with a job outside a pool's backlog: to a policy, a caller or another pool.
#[derive(Clone, Debug)]
pub struct Label {
    /// The part that users see.
    pub info: TaskInfo,
    /// When it was submitted, if anyone wanted to know.
    pub submitted_at: Option<Tick>,
    /// The first tick at which it may no longer start.
    pub expires_at: Tick,
    /// Whether that deadline came with an offer, so that the next offer replaces it.
    pub expiry_is_from_offer: bool,
}

impl Label {
    /// A label with no times.
    #[must_use]
    pub fn new(info: TaskInfo) -> Self {
        Self { info, submitted_at: None, expires_at: Tick::NEVER, expiry_is_from_offer: false }
    }
}

/// How a run of a task ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Outcome {
    /// It returned.
    Completed,
    /// It panicked.
    Panicked,
    /// It returned after a call to [`mark_failed`](crate::mark_failed).
    Failed,
}

/// What became of a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// It ran.
    Ran(Outcome),
    /// It never ran.
    Dropped(DropReason),
}
