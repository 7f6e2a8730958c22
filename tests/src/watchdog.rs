//! Turns a hang into an error that says where it happened.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Result, anyhow};

/// No step takes nearly this long, even on a busy machine.
/// `SHIFTWORK_SLOWDOWN` multiplies it, for a sanitizer or an emulator.
///
/// # Panics
///
/// If that variable holds no whole number.
#[must_use]
pub fn step_limit() -> Duration {
    let slowdown = env::var("SHIFTWORK_SLOWDOWN").map_or(Ok(1), |text| text.parse());
    Duration::from_secs(30) * slowdown.expect("SHIFTWORK_SLOWDOWN must be a whole number")
}

/// The step that watched work has reached, and when.
#[derive(Debug)]
pub struct Progress(Mutex<(String, Instant)>);

impl Progress {
    /// Says that `step` begins now.
    #[expect(clippy::missing_panics_doc, reason = "nothing panics under the lock")]
    pub fn begin(&self, step: impl Into<String>) {
        *self.0.lock().unwrap() = (step.into(), Instant::now());
    }

    fn current(&self) -> (String, Instant) {
        self.0.lock().unwrap().clone()
    }
}

/// Runs `work` on a thread of its own, which is left behind if it hangs.
///
/// # Errors
///
/// If `work` fails, panics, or stays in one step for too long. The error names the step.
pub fn watch<T: Send + 'static>(
    work: impl FnOnce(&Progress) -> Result<T> + Send + 'static,
) -> Result<T> {
    watch_with_limit(step_limit(), work)
}

fn watch_with_limit<T: Send + 'static>(
    limit: Duration,
    work: impl FnOnce(&Progress) -> Result<T> + Send + 'static,
) -> Result<T> {
    let progress = Arc::new(Progress(Mutex::new(("at the start".into(), Instant::now()))));
    let (sender, results) = mpsc::channel();
    let reporter = Arc::clone(&progress);
    thread::spawn(move || _ = sender.send(work(&reporter)));
    let result = loop {
        let Some(left) = limit.checked_sub(progress.current().1.elapsed()) else {
            break Err(anyhow!("it hangs: no progress for {limit:?}"));
        };
        match results.recv_timeout(left) {
            Ok(result) => break result,
            Err(RecvTimeoutError::Disconnected) => break Err(anyhow!("it panicked")),
            Err(RecvTimeoutError::Timeout) => {}
        }
    };
    result.with_context(|| progress.current().0)
}

/// Repeats `check` until it passes, for a state that no call can wait for.
///
/// # Errors
///
/// The last error of `check`, once `patience` has run out.
pub fn eventually(patience: Duration, mut check: impl FnMut() -> Result<()>) -> Result<()> {
    let start = Instant::now();
    loop {
        let is_last_try = start.elapsed() >= patience;
        match check() {
            // Beside a busy loop, a yield would cost a whole time slice.
            Err(_) if !is_last_try => thread::sleep(Duration::from_micros(20)),
            result => return result,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hang_fails_with_the_name_of_its_step() {
        let (_release, gate) = mpsc::channel::<()>();
        let result = watch_with_limit(Duration::from_secs(1), move |progress| {
            progress.begin("step 7");
            Ok(gate.recv()?)
        });
        assert_eq!(format!("{:#}", result.unwrap_err()), "step 7: it hangs: no progress for 1s");
    }
}
