//! The pool rows.

mod contenders;
mod growth;
mod workloads;

use crate::row::{Machine, Row, Target};

/// Adds every pool to a row, each running `workload(arguments)`.
macro_rules! all_pools {
    ($row:expr, $workload:ident($($argument:expr),*)) => {{
        use workloads::$workload as run;
        $row.ours(|| run::<shiftwork_pool::ThreadPool>($($argument),*))
            .peer("rayon", || run::<rayon_core::ThreadPool>($($argument),*))
            .peer("threadpool", || run::<threadpool::ThreadPool>($($argument),*))
            .peer("rusty_pool", || run::<rusty_pool::ThreadPool>($($argument),*))
            .peer("threadfin", || run::<threadfin::ThreadPool>($($argument),*))
            .peer("qubit", || run::<contenders::Qubit>($($argument),*))
            .peer("blocking", || run::<contenders::Blocking>($($argument),*))
            .peer("tokio", || run::<tokio::runtime::Runtime>($($argument),*))
    }};
}

pub(crate) fn rows() -> Vec<Row> {
    let mut rows = speed("plain", "", Machine::Quiet);
    rows.extend(speed("busy", "; busy machine", Machine::BesideBusyLoop));
    #[cfg(target_os = "linux")]
    rows.extend(speed("one-cpu", "; one CPU", Machine::OneCpu));
    rows.extend(growth::rows());
    rows.extend(costs());
    rows
}

fn speed(group: &str, remark: &str, machine: Machine) -> Vec<Row> {
    let row = |name: &str, title: &str, unit, target| {
        // Short of CPU, the target is not to collapse: to keep half the fastest peer's speed.
        let target = if machine == Machine::Quiet { target } else { Target::Lead(0.5) };
        let (name, title) = (format!("pool/{group}/{name}"), format!("{title}{remark}"));
        Row { machine, ..Row::new(name, title, unit, target) }
    };
    vec![
        all_pools!(
            row("tiny-1x2", "Tiny tasks, 1 submitter, 2 workers", "ns/task", Target::Lead(4.0)),
            tiny_tasks(1, 2)
        ),
        all_pools!(
            row("tiny-4x8", "Tiny tasks, 4 submitters, 8 workers", "ns/task", Target::Lead(2.5)),
            tiny_tasks(4, 8)
        ),
        all_pools!(
            row("round-trip", "`submit` then `join`", "ns", Target::Lead(1.5)),
            round_trip()
        ),
        all_pools!(
            row("wake", "Wake latency after 2 ms idle, p50", "µs", Target::NoWorse),
            wake_latency()
        ),
        #[cfg(target_os = "linux")]
        all_pools!(row("trickle", "CPU at 1,000 tasks/s", "µs/task", Target::NoWorse), trickle()),
        all_pools!(
            row("10us", "Tasks of 10 µs, 2 workers", "ns/task", Target::NoWorse),
            ten_microsecond_tasks()
        ),
        all_pools!(
            row("elastic", "Bursts into 2 to 16 threads, bounded", "ns/task", Target::NoWorse),
            elastic()
        ),
    ]
}

fn costs() -> Vec<Row> {
    let row = |name: &str, title, unit, limit| {
        Row::new(format!("pool/cost/{name}"), title, unit, Target::AtMost(limit)).counted()
    };
    vec![
        all_pools!(
            row("allocations", "Allocations by `execute`, steady state", "per task", 0.001),
            allocations()
        ),
        all_pools!(
            row("after-burst", "Held by a pool after a backlog of 1M", "MB", 1.0),
            held_after_burst()
        ),
        #[cfg(target_os = "linux")]
        all_pools!(row("idle", "Wake-ups of an idle pool", "per s", 0.0), idle_wake_ups()),
    ]
}
