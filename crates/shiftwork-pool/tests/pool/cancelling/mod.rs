//! Cancelling in groups, and after a time.

mod parts;
mod run_limits;
mod scopes;
mod tokens;

use std::time::Duration;

use shiftwork_pool::*;

use crate::rig::*;

fn is_cancelled() -> bool {
    CancelToken::current().is_cancelled()
}

fn await_cancel() {
    CancelToken::current().sleep(Duration::MAX).unwrap_err();
}

/// Starts a task that returns at once when `gate` opens, and gives its token.
fn started(task: TaskBuilder<'_>, gate: &Gate) -> (TaskHandle<bool>, CancelToken) {
    let ((tell, told), wait) = (std::sync::mpsc::channel(), gate.task());
    let handle = task.submit(move || {
        tell.send(CancelToken::current()).unwrap();
        wait();
        is_cancelled()
    });
    (handle.unwrap(), told.recv().unwrap())
}

/// A source whose `cancel` stops after setting the token, and before it sees to any task.
struct SlowCancel {
    source: CancelSource,
    gate: Gate,
    guard: OnCancelGuard,
}

impl SlowCancel {
    fn new() -> Self {
        let (source, gate) = (CancelSource::new(), Gate::default());
        Self { guard: source.token().on_cancel(gate.task()), source, gate }
    }

    /// Returns what lets it go on.
    fn begin(self) -> impl FnOnce() {
        let Self { source, gate, guard } = self;
        let canceller = std::thread::spawn(move || source.cancel());
        gate.await_arrivals(1);
        move || {
            drop((gate, guard));
            canceller.join().unwrap();
        }
    }
}
