//! The manual clock with the simplest of followers. It is modelled here, since
//! only a dependent's tests switch on loom in its crate.

use std::sync::Arc;
use std::time::Duration;

use shiftwork_sync::model::check;
use shiftwork_sync::{Clock, Follower, ManualClock, Mutex, Standing, Tick, thread};

/// Busy until it has noted the time.
#[derive(Default)]
struct Stopwatch {
    /// What it noted, and whether the clock had to wait for that.
    state: Mutex<(Option<Tick>, bool)>,
}

impl Follower for Stopwatch {
    fn catch_up(&self) -> Standing {
        let mut state = self.state.lock();
        if state.0.is_some() {
            return Standing::AsleepUntil(Tick::NEVER);
        }
        state.1 = true;
        Standing::Busy
    }
}

#[test]
fn advance_waits_for_a_busy_follower() {
    check([false, true], || {
        let manual = ManualClock::new();
        let clock = Clock::manual(&manual);
        let start = clock.now();
        let stopwatch = Arc::new(Stopwatch::default());
        clock.add_follower(Arc::<Stopwatch>::downgrade(&stopwatch));
        let follower = thread::spawn({
            let stopwatch = Arc::clone(&stopwatch);
            move || {
                let mut state = stopwatch.state.lock();
                state.0 = Some(clock.now());
                clock.report_progress();
            }
        });
        manual.advance(Duration::from_secs(1));
        let (noted, was_awaited) = *stopwatch.state.lock();
        assert_eq!(noted, Some(start));
        follower.join().unwrap();
        was_awaited
    });
}
