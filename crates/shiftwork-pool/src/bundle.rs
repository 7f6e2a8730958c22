//! One task that stands for several closures of a scope, so that they need none of their own.

use std::sync::Arc;

use shiftwork_task::internal::Owner;
use shiftwork_task::{Job, TaskError};

/// The stamp of each of its closures has a share. The task ends as the last share goes.
pub(crate) struct Bundle {
    end: Option<Job>,
    scope: Arc<dyn Owner>,
}

impl Bundle {
    pub(crate) fn new(end: Job, scope: Arc<dyn Owner>) -> Arc<Self> {
        Arc::new(Self { end: Some(end), scope })
    }

    /// Tells the scope what became of a closure. It never unwinds.
    #[cold]
    pub(crate) fn fail(&self, error: TaskError) {
        self.scope.unobserved(error);
    }
}

impl Drop for Bundle {
    fn drop(&mut self) {
        self.end.take().into_iter().for_each(Job::run);
    }
}
