use std::time::{Duration, SystemTime};

use shiftwork_calendar::*;

fn main() {
    let nightly = Schedule::cron("0 3 * * *", "UTC").unwrap();
    let three_o_clock = SystemTime::UNIX_EPOCH + Duration::from_secs(3 * 3600);
    assert_eq!(nightly.next_after(SystemTime::UNIX_EPOCH), Some(three_o_clock));
    assert!(Schedule::cron("0 24 * * *", "UTC").is_err());
}
