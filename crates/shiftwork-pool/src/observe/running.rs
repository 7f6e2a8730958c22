//! What the pool is doing now.

use std::fmt;
use std::ops::Deref;
use std::thread::Thread;
use std::time::Duration;

use shiftwork_monitor::write_table;
use shiftwork_task::TaskInfo;

/// A task that was running when the snapshot was taken.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RunningTask {
    /// The thread that runs it.
    pub thread: Thread,
    /// Its name, and where it was submitted.
    pub info: TaskInfo,
    /// How long it has run, by the pool's clock.
    pub elapsed: Duration,
}

/// A snapshot of a pool's running tasks, the oldest first. It prints as a table:
///
/// ```text
/// THREAD  RUNNING  TASK         SUBMITTED AT
/// http-2  41.2s    export 7731  src/export.rs:88:14
/// http-1  3.0ms    -            src/main.rs:52:10
/// ```
///
/// It is empty unless the pool [tracks tasks](crate::PoolBuilder::track_tasks).
#[derive(Clone, Debug)]
pub struct RunningTasks(pub(super) Option<Vec<RunningTask>>);

impl Deref for RunningTasks {
    type Target = [RunningTask];

    fn deref(&self) -> &[RunningTask] {
        self.0.as_deref().unwrap_or_default()
    }
}

impl<'a> IntoIterator for &'a RunningTasks {
    type Item = &'a RunningTask;
    type IntoIter = std::slice::Iter<'a, RunningTask>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl RunningTask {
    fn cells(&self) -> [String; 4] {
        [
            self.thread.name().map_or_else(|| format!("{:?}", self.thread.id()), str::to_owned),
            format!("{:.1?}", self.elapsed),
            self.info.name().unwrap_or("-").to_owned(),
            self.info.location().map_or_else(|| "-".to_owned(), ToString::to_string),
        ]
    }
}

impl fmt::Display for RunningTasks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            None => return f.write_str("tasks are not tracked: build the pool with `track_tasks`"),
            Some(tasks) if tasks.is_empty() => return f.write_str("no task is running"),
            Some(_) => {}
        }
        let header = ["THREAD", "RUNNING", "TASK", "SUBMITTED AT"];
        write_table(f, header, self.iter().map(RunningTask::cells))
    }
}
