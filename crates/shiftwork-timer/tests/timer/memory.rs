use allocation_counter::measure;
use shiftwork_sync::{Condvar, Deadline, Mutex};
use shiftwork_timer::{Timer, TimerHandle};

use crate::rig::*;

const BURST: u32 = 1 << 17;

#[test]
fn a_pending_task_costs_under_80_bytes_which_cancelling_gives_back() {
    let (timer, mut handles) = (Timer::new(), Vec::with_capacity(BURST as usize));
    let schedule = |n: u32| timer.schedule(HOUR + n * MILLI, owning(n)).unwrap();
    let pending = measure(|| handles.extend((0..BURST).map(schedule))).bytes_current;
    assert!(pending < 80 * i64::from(BURST), "{pending}");

    let freed = -measure(|| assert!(handles.iter().all(TimerHandle::cancel))).bytes_current;
    assert!(pending - freed < 32_000, "{freed} of {pending}");
    assert_eq!(timer.pending(), 0);
}

#[test]
fn resetting_and_replacing_time_outs_does_not_allocate() {
    // A thread's first wait, as for the timer's lock, may allocate parking_lot's table.
    Condvar::new().wait_until(&mut Mutex::new(()).lock(), Deadline::after(NOW));
    let timer = Timer::new();
    let idle = timer.schedule(HOUR, || ()).unwrap();
    let used = measure(|| {
        for n in 0..1000 {
            assert!(idle.reset(HOUR + n * SECOND));
            assert!(timer.schedule(HOUR, owning(n)).unwrap().cancel());
        }
    });
    assert_eq!(used.count_total, 0);
}
