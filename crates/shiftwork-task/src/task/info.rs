//! What is known about a task, and how it ended.

use std::borrow::Cow;
use std::panic::Location;

use shiftwork_sync::Tick;

use crate::DropReason;

/// What its submitter said about a task.
#[derive(Clone, Debug)]
pub struct TaskInfo {
    name: Option<Cow<'static, str>>,
    priority: i32,
    weight: usize,
    location: Option<&'static Location<'static>>,
}

impl TaskInfo {
    pub(crate) const NONE: Self = Self { name: None, priority: 0, weight: 0, location: None };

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

/// A [`TaskInfo`], and what only executors know about the task.
#[derive(Clone, Debug)]
pub struct Label {
    /// The part that users see.
    pub info: TaskInfo,
    /// When it was submitted, if anyone wanted to know.
    pub submitted_at: Option<Tick>,
    /// The first tick at which it may no longer start.
    pub expires_at: Tick,
    /// Whether it borrows from a scope.
    pub is_scoped: bool,
}

impl Label {
    /// See [`TaskInfo::name`].
    pub fn set_name(&mut self, name: Cow<'static, str>) {
        self.info.name = Some(name);
    }

    /// See [`TaskInfo::priority`].
    pub fn set_priority(&mut self, priority: i32) {
        self.info.priority = priority;
    }

    /// See [`TaskInfo::weight`].
    pub fn set_weight(&mut self, weight: usize) {
        self.info.weight = weight;
    }

    /// See [`TaskInfo::location`].
    pub fn set_location(&mut self, location: &'static Location<'static>) {
        self.info.location = Some(location);
    }
}

impl Default for Label {
    #[inline]
    fn default() -> Self {
        Self { info: TaskInfo::NONE, submitted_at: None, expires_at: Tick::NEVER, is_scoped: false }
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
}

/// What became of a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// It ran.
    Ran(Outcome),
    /// It never ran.
    Dropped(DropReason),
}
