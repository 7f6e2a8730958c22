//! How a task learns that it should stop, alone or with others.

mod callback;
mod flag;
mod source;
mod token;

pub use self::callback::OnCancelGuard;
pub use self::source::CancelSource;
pub(crate) use self::token::tie;
pub use self::token::{CancelToken, Cancelled, set_and_wake};
