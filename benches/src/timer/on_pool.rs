//! A stream of short delays whose tasks run on a pool.

use std::time::{Duration, Instant};

use scheduled_thread_pool::ScheduledThreadPool;
use shiftwork_pool::ThreadPool;

use super::contenders::{Task, Timer};
use crate::row::{Row, Target};
use crate::{cores, load, tally};

pub(super) fn row() -> Row {
    let title = "Schedule for 1 ms ahead and run on a pool";
    Row::new("timer/everyday/on-pool", title, "ns/task", Target::Lead(1.0))
        .ours(|| {
            let pool = ThreadPool::new(cores::workers());
            pool.prestart().unwrap();
            stream(shiftwork_timer::Timer::builder().executor(pool).build().unwrap())
        })
        .peer("scheduled-thread-pool", || stream(ScheduledThreadPool::new(cores::workers())))
}

fn stream(timer: impl Timer) -> f64 {
    let timer = Box::leak(Box::new(timer));
    let mut schedule = |id| timer.fire_after(Duration::from_millis(1), Task(tally::record, id));
    // Starts whatever threads start on demand.
    tally::wait_for(load::burst(100, &mut schedule));
    let start = Instant::now();
    let sent = load::stream(0, 500_000, schedule);
    tally::wait_for(sent);
    load::nanos_each(start.elapsed(), sent.count)
}
