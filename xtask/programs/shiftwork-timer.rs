use std::error::Error;
use std::sync::mpsc;
use std::time::Duration;

use shiftwork_timer::{ManualClock, Timer};

fn main() -> Result<(), Box<dyn Error>> {
    let clock = ManualClock::new();
    let timer = Timer::builder().clock(&clock).build()?;
    let (sender, receiver) = mpsc::channel();
    timer.schedule(Duration::from_secs(60), move || sender.send("fired").unwrap())?;
    clock.advance(Duration::from_secs(60));
    assert_eq!(receiver.try_recv()?, "fired");
    Ok(())
}
