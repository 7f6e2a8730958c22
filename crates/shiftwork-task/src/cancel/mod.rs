//! How a task learns that it should stop, alone or with others.

mod callback;
mod flag;
mod source;
mod token;
mod waiting;

pub use self::callback::OnCancelGuard;
pub(crate) use self::flag::Flag;
pub use self::flag::Wakeups;
pub use self::source::{CancelSource, child_of_all, count_sharers, set_source};
pub(crate) use self::token::tie;
pub use self::token::{CancelReason, CancelToken, Cancelled, can_be_set};
pub use self::waiting::WhenCancelled;
