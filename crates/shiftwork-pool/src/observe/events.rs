//! The pool's events, for the feature `tracing`.

use std::io;

use shiftwork_sizer::Reason;
use shiftwork_task::{DropReason, TaskInfo};

use super::Observers;

/// Only tracing knows who listens: with its feature `log`, an event needs no subscriber.
macro_rules! event {
    ($observers:expr, $level:ident, $message:literal $(, $field:ident = $value:expr)*) => {{
        #[cfg(feature = "tracing")]
        $observers.panics.guard(|| {
            #[allow(unused_imports)]
            use tracing::field::display;
            let pool = $observers.label.as_str();
            tracing::$level!(target: "shiftwork::pool", pool, $($field = $value,)* $message);
        });
    }};
}

#[cfg_attr(not(feature = "tracing"), allow(unused_variables))]
impl Observers {
    #[cold]
    pub(super) fn log_panic(&self, task: &TaskInfo) {
        event!(self, error, "task panicked", task = task.name());
    }

    pub(crate) fn left_unrun(&self, reason: DropReason) {
        if let DropReason::Rejected(reason) = reason {
            event!(self, warn, "task rejected", reason = display(reason));
        } else {
            event!(self, debug, "task dropped", reason = display(reason));
        }
    }

    pub(super) fn log_thread_start(&self, number: u64) {
        event!(self, debug, "thread started", number = number);
    }

    pub(super) fn log_thread_stop(&self, number: u64) {
        event!(self, debug, "thread retired", number = number);
    }

    pub(crate) fn thread_failed(&self, error: &io::Error) {
        event!(self, error, "thread failed to start", error = display(error));
    }

    pub(crate) fn watch_failed(&self, error: &io::Error) {
        event!(self, error, "watch failed to start", error = display(error));
    }

    pub(super) fn log_limit(&self, from: usize, to: usize, reason: Reason) {
        event!(self, debug, "thread limit changed", from = from, to = to, reason = display(reason));
    }

    /// Warns that the pool's tasks still submit more, long after it was shut down.
    pub(crate) fn end_drags_on(&self) {
        event!(
            self,
            warn,
            "tasks keep submitting after shutdown: they should look at `is_shutdown()`"
        );
    }
}
