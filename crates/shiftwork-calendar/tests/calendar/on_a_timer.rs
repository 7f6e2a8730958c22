//! What a schedule tells a timer besides its next run.

use shiftwork_timer::WallSchedule;

use crate::cron;

#[test]
fn only_a_schedule_without_stars_in_its_time_has_fixed_times() {
    let lines = ["30 2 * * *", "@daily", "* * * * *", "0 */2 * * *", "@hourly"];
    let fixed = lines.map(|line| cron(line, "UTC").has_fixed_times());
    assert_eq!(fixed, [true, true, false, false, false]);
}
