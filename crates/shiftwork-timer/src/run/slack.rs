//! Linux may wake a sleeper up to 50 µs late, to merge wake-ups. The timer's
//! thread turns that off, but only while it sleeps: a thread that it starts, for
//! a pool or from a task, would inherit the setting for good.

pub(crate) use platform::Slack;

#[cfg(all(target_os = "linux", not(shiftwork_portable)))]
mod platform {
    use std::num::NonZeroU64;

    use rustix::thread::{current_timer_slack, set_current_timer_slack};

    /// The slack that the thread started with.
    pub(crate) struct Slack(Option<NonZeroU64>);

    impl Slack {
        pub(crate) fn of_this_thread() -> Self {
            Self(current_timer_slack().ok().and_then(NonZeroU64::new))
        }

        /// If a sandbox forbids the calls, the timer is only less punctual.
        pub(crate) fn tightened(&self, sleep: impl FnOnce()) {
            _ = set_current_timer_slack(Some(NonZeroU64::MIN));
            sleep();
            _ = set_current_timer_slack(self.0);
        }
    }
}

#[cfg(not(all(target_os = "linux", not(shiftwork_portable))))]
mod platform {
    pub(crate) struct Slack;

    impl Slack {
        pub(crate) fn of_this_thread() -> Self {
            Self
        }

        pub(crate) fn tightened(&self, sleep: impl FnOnce()) {
            sleep();
        }
    }
}
