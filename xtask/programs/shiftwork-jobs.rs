use std::time::Duration;

use shiftwork_jobs::*;

fn main() {
    let (clock, hour) = (ManualClock::new(), Duration::from_secs(3600));
    let jobs = Jobs::builder().clock(&clock).on_failure(|_| ()).build().unwrap();
    jobs.job("upload", every(hour)).start(|_| Err("connection reset")).unwrap();
    clock.advance(3 * hour);
    assert_eq!(jobs.status("upload").unwrap().failures_in_a_row, 3);
}
