//! How a task learns that it should stop, alone or with others.

mod callback;
mod flag;
mod source;
mod token;
mod waiting;

pub use self::callback::OnCancelGuard;
pub use self::flag::Wakeups;
pub(crate) use self::flag::{Flag, Tie};
pub use self::source::{CancelSource, count_sharers, set_source};
pub use self::token::{CancelReason, CancelToken, Cancelled, adds_to, either};
pub use self::waiting::WhenCancelled;
