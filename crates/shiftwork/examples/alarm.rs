//! A one-shot, a fixed-rate task and a cancel, each with how late it fired.
//!
//! ```text
//! cargo run --example alarm
//! ```

use std::time::{Duration, Instant};

use shiftwork::{Periodic, Timer};

fn main() -> anyhow::Result<()> {
    let timer = Timer::new();

    let due = Instant::now() + Duration::from_millis(500);
    timer.schedule_at(due, move || println!("alarm rang, {:.1?} late", due.elapsed()))?;

    let ticks =
        timer.schedule_periodic(Periodic::fixed_rate(Duration::from_millis(200)), |run| {
            println!("tick {}, {:.1?} late", run.number(), run.lateness());
        })?;

    let delay = Duration::from_millis(1100);
    let due = Instant::now() + delay;
    let cancel = timer.submit_after(delay, move || (due.elapsed(), ticks.cancel()))?;
    if let (lateness, true) = cancel.join()? {
        println!("cancelled the ticks, {lateness:.1?} late");
    }

    println!("{} tasks pending", timer.pending());
    Ok(())
}
