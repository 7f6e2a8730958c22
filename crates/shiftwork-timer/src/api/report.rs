//! What a timed shutdown reports.

use std::fmt;

use shiftwork_task::Job;

use crate::api::listing::NamedTasks;

/// What was left when [`Timer::shutdown_timeout`](crate::Timer::shutdown_timeout) returned.
#[derive(Debug)]
#[non_exhaustive]
pub struct TimerShutdownReport {
    /// The one-shots and the due runs that never started, in order of deadline.
    pub never_ran: Vec<Job>,
    /// How many runs were still in progress.
    pub still_running: usize,
    /// Those of them that have a name.
    pub running_tasks: NamedTasks,
    /// 1 if the timer's thread had not exited, be it busy or in a destructor.
    pub threads_alive: usize,
}

impl TimerShutdownReport {
    /// Whether every one-shot and every due run has run and ended, and the thread has exited.
    #[must_use]
    pub fn is_complete(&self) -> bool {
        self.have_tasks_ended() && self.threads_alive == 0
    }

    fn have_tasks_ended(&self) -> bool {
        self.never_ran.is_empty() && self.still_running == 0
    }
}

impl fmt::Display for TimerShutdownReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_complete() {
            return f.write_str("all tasks ended in time");
        }
        if self.have_tasks_ended() {
            return f.write_str("no task was left, but the thread had not exited");
        }
        write!(f, "{} never ran, {} still running", self.never_ran.len(), self.still_running)?;
        if self.running_tasks.is_empty() { Ok(()) } else { write!(f, "\n{}", self.running_tasks) }
    }
}
