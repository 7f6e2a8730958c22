//! Changing how many threads a running pool has.

use std::sync::Arc;
use std::{io, mem};

use shiftwork_task::ConfigError;

use super::{Engine, Locked};
use crate::rules;

impl Engine {
    /// Starts threads without a first job, one at a time, while `wanted` says so.
    fn start_while(
        self: &Arc<Self>,
        mut wanted: impl FnMut(&Locked<'_>) -> bool,
    ) -> io::Result<usize> {
        let mut started = 0;
        while let Some(hire) = self.locked(|locked| {
            (!locked.state.is_shut_down && wanted(locked)).then(|| locked.hire(None))
        }) {
            self.start_thread(hire).map_err(|(error, _)| error)?;
            started += 1;
        }
        Ok(started)
    }

    pub(crate) fn prestart(self: &Arc<Self>) -> io::Result<usize> {
        // Workers with a short keep-alive may retire as fast as they are started.
        let mut attempts = self.locked(|it| it.state.crew.threads..it.state.limits.core);
        self.start_while(|locked| {
            locked.state.crew.threads < locked.state.limits.core && attempts.next().is_some()
        })
    }

    pub(crate) fn resize(self: &Arc<Self>, core: usize, max: usize) -> Result<(), ConfigError> {
        rules::check_size(core, max)?;
        self.locked(|locked| {
            (locked.state.limits.core, locked.state.limits.max) = (core, max);
            locked.state.crew.rouse_all();
        });
        // A failure is counted and logged, and the workers that exist carry on.
        _ = self.start_while(|locked| locked.state.limits.threads_for_backlog(locked.load()) > 0);
        self.wake_all_blocked(&mut self.state.lock());
        Ok(())
    }

    pub(crate) fn set_core_timeout(&self, enabled: bool) {
        self.locked(|locked| {
            let was_enabled = mem::replace(&mut locked.state.limits.core_timeout, enabled);
            if enabled && !was_enabled {
                locked.state.crew.idle_floor = self.config.clock.now();
                locked.state.crew.rouse_all();
            }
        });
    }
}
