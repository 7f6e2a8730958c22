//! The rows of the timer and its heap.

mod contenders;
mod heap;
mod on_pool;
mod workloads;

use crate::row::{Row, Target};

/// Adds every timer to a row, each running `workload`.
macro_rules! all_timers {
    ($row:expr, $workload:ident) => {{
        use workloads::$workload as run;
        $row.ours(run::<shiftwork_timer::Timer>)
            .peer("scheduled-thread-pool", run::<scheduled_thread_pool::ScheduledThreadPool>)
            .peer("timer", run::<::timer::Timer>)
            .peer("tokio", run::<contenders::TokioSleep>)
            .peer("DelayQueue", run::<contenders::DelayQueue>)
            .time_limit(15)
    }};
}

pub(crate) fn rows() -> Vec<Row> {
    let row =
        |name: &str, title, unit, target| Row::new(format!("timer/{name}"), title, unit, target);
    let cost = |name: &str, title, unit, limit| {
        row(&format!("cost/{name}"), title, unit, Target::AtMost(limit)).counted()
    };
    let mut rows = vec![
        all_timers!(
            row("cancel/newest", "Schedule then cancel, 1M pending", "ns/pair", Target::Lead(2.0)),
            schedule_then_cancel
        ),
        all_timers!(
            row("cancel/random", "Replace a random timer of 1M", "ns/pair", Target::Lead(1.0)),
            replace_random
        )
        .set_aside(&["scheduled-thread-pool", "timer"], "keeps what is cancelled"),
        all_timers!(
            row("fire", "Fire 1M timers due within 10 ms", "ns/timer", Target::Lead(8.0)),
            fire_a_million
        )
        .set_aside(&["DelayQueue"], "has no thread or lock, and rounds to 1 ms"),
        all_timers!(
            row("lateness/default", "Lateness of 1–5 ms delays, p50", "µs", Target::Lead(1.7)),
            lateness
        ),
        row("lateness/precise", "Lateness in precise mode, p50", "µs", Target::AtMost(5.0))
            .ours(|| workloads::lateness_of(contenders::precise())),
        all_timers!(cost("pending", "Memory of a pending timer", "B", 80.0), bytes_per_timer),
        all_timers!(
            cost("after-cancel", "Held by a timer after cancelling 1M", "MB", 1.0),
            held_after_cancelling
        ),
        #[cfg(target_os = "linux")]
        all_timers!(
            cost("idle", "Wake-ups with a timer an hour away", "per s", 0.0),
            idle_wake_ups
        ),
    ];
    rows.push(on_pool::row());
    rows.extend(heap::rows());
    rows
}
