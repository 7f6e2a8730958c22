//! A callback that a token calls, and that is surely not running once its guard has gone.
//!
//! Caller: under the lock, take the callback and note the thread. After the call, note its end.
//! Guard:  under the lock, take the callback, or wait for that end.
//! Checked by `callback_is_not_running_after_its_guard`.

use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::task::{Wake, Waker};
use std::{fmt, ptr};

use shiftwork_sync::{Condvar, Mutex};

use super::CancelToken;
use super::waiting::CancelWatch;
use crate::panic::contain;

/// Keeps a callback of [`CancelToken::on_cancel`] registered.
///
/// Dropping it waits for the callback if that is running on another thread. So do
/// not drop it while holding a lock that the callback takes.
#[must_use = "dropping the guard unregisters the callback"]
pub struct OnCancelGuard {
    callback: Arc<Callback>,
    _watch: CancelWatch,
}

struct Callback {
    stage: Mutex<Stage>,
    has_returned: Condvar,
}

struct Stage {
    call: Option<Box<dyn FnOnce() + Send>>,
    running_on: Option<usize>,
}

impl CancelToken {
    /// Calls `callback` once when the token is set, on the thread that sets it, or
    /// here and now if it is set already. This is how a task gets out of a blocking call.
    ///
    /// ```
    /// use std::io::{self, Read};
    /// use std::net::{Shutdown, TcpStream};
    /// use shiftwork_task::CancelToken;
    ///
    /// fn read_reply(mut socket: TcpStream) -> io::Result<String> {
    ///     let twin = socket.try_clone()?;
    ///     let _guard = CancelToken::current().on_cancel(move || _ = twin.shutdown(Shutdown::Both));
    ///     io::read_to_string(&mut socket)
    /// }
    /// ```
    ///
    /// Once the guard is dropped the callback is not running and never will, unless it
    /// dropped the guard itself. If it panics, only the panic hook sees that.
    ///
    /// Keep it short, and do not wait in it for a task of the same token: that may be woken
    /// only after the callback has returned.
    pub fn on_cancel(&self, callback: impl FnOnce() + Send + 'static) -> OnCancelGuard {
        let stage = Mutex::new(Stage { call: Some(Box::new(callback)), running_on: None });
        let callback = Arc::new(Callback { stage, has_returned: Condvar::new() });
        let waker = Waker::from(Arc::clone(&callback));
        let guard = OnCancelGuard { callback, _watch: CancelWatch::new(self.clone(), &waker) };
        if self.is_cancelled() {
            waker.wake();
        }
        guard
    }
}

impl Wake for Callback {
    fn wake(self: Arc<Self>) {
        let mut stage = self.stage.lock();
        let Some(call) = stage.call.take() else { return };
        stage.running_on = Some(this_thread());
        drop(stage);
        _ = contain(call);
        self.stage.lock().running_on = None;
        self.has_returned.notify_all();
    }
}

impl Drop for OnCancelGuard {
    fn drop(&mut self) {
        let mut stage = self.callback.stage.lock();
        while stage.running_on.is_some_and(|thread| thread != this_thread()) {
            self.callback.has_returned.wait(&mut stage);
        }
        let uncalled = stage.call.take();
        drop(stage);
        drop(uncalled);
    }
}

/// A number that no other living thread has. Unlike std's id, it works during a thread's exit.
fn this_thread() -> usize {
    shiftwork_sync::thread_local! {
        static MARK: u8 = 0;
    }
    MARK.with(|mark| ptr::from_ref(mark).addr())
}

impl fmt::Debug for OnCancelGuard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OnCancelGuard").finish_non_exhaustive()
    }
}

// The callback is called at most once, outside the lock.
impl UnwindSafe for OnCancelGuard {}
impl RefUnwindSafe for OnCancelGuard {}
