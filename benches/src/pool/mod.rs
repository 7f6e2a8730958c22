//! The pool rows.

/// Adds every pool to a row, each running `workload(arguments)`.
macro_rules! all_pools {
    ($row:expr, $workload:ident($($argument:expr),*)) => {
        $row.ours(move || $workload::<shiftwork_pool::ThreadPool>($($argument),*))
            .peer("rayon", move || $workload::<rayon_core::ThreadPool>($($argument),*))
            .peer("threadpool", move || $workload::<threadpool::ThreadPool>($($argument),*))
            .peer("rusty_pool", move || $workload::<rusty_pool::ThreadPool>($($argument),*))
            .peer("threadfin", move || $workload::<threadfin::ThreadPool>($($argument),*))
            .peer("qubit", move || $workload::<Qubit>($($argument),*))
            .peer("blocking", move || $workload::<Blocking>($($argument),*))
            .peer("tokio", move || $workload::<tokio::runtime::Runtime>($($argument),*))
    };
}

mod awaiting;
mod burst;
mod contenders;
mod everyday;
mod growth;
mod lanes;
mod map;
mod programs;
mod recursion;
mod sizing;
mod workloads;

use self::contenders::{Blocking, Qubit};
use self::workloads::*;
use crate::cores;
use crate::row::{Machine, Row, Target};

pub(crate) fn rows() -> Vec<Row> {
    let mut rows = speed("plain", "", Machine::Quiet, cores::scale());
    rows.push(worst_round_trip());
    rows.extend(burst::rows());
    rows.extend(everyday::rows());
    rows.push(awaiting::row());
    rows.extend(recursion::rows());
    rows.extend(programs::rows());
    rows.extend(map::rows());
    rows.extend(lanes::rows());
    rows.extend(speed("busy", "; busy machine", Machine::BesideBusyLoop, cores::scale()));
    #[cfg(target_os = "linux")]
    rows.extend(speed("one-cpu", "; one CPU", Machine::OneCpu, 1));
    rows.extend(growth::rows());
    rows.extend(costs());
    rows.extend(sizing::rows());
    rows
}

fn speed(group: &str, remark: &str, machine: Machine, scale: usize) -> Vec<Row> {
    let row = |name: &str, title: &str, unit, target| {
        // Short of CPU, the target is not to collapse: to keep half the fastest peer's speed.
        let target = if machine == Machine::Quiet { target } else { Target::Lead(0.5) };
        let (name, title) = (format!("pool/{group}/{name}"), format!("{title}{remark}"));
        Row { machine, ..Row::new(name, title, unit, target) }
    };
    let tiny = |name, submitters, workers, lead| {
        let title = format!("Tiny tasks, {}", cores::describe(submitters, workers));
        all_pools!(
            row(name, &title, "ns/task", Target::Lead(lead)),
            tiny_tasks(submitters, workers)
        )
    };
    let workers = 2 * scale;
    vec![
        tiny("tiny-1x2", scale, workers, 5.0),
        tiny("tiny-4x8", 4 * scale, 4 * workers, 4.0),
        all_pools!(
            row("round-trip", "`submit` then `join`", "ns", Target::Lead(2.0)),
            round_trip()
        ),
        all_pools!(
            row("wake", "Wake latency after 2 ms idle, p50", "µs", Target::NoWorse),
            wake_latency()
        ),
        #[cfg(target_os = "linux")]
        all_pools!(row("trickle", "CPU at 1,000 tasks/s", "µs/task", Target::NoWorse), trickle()),
        all_pools!(
            row("10us", &format!("Tasks of 10 µs, {workers} workers"), "ns/task", Target::NoWorse),
            ten_microsecond_tasks(workers)
        ),
        all_pools!(
            row("elastic", "Bursts into 2 to 16 threads, bounded", "ns/task", Target::NoWorse),
            elastic()
        ),
    ]
}

fn worst_round_trip() -> Row {
    let title = "`submit` then `join`, worst sample";
    Row::new("pool/plain/worst-round-trip", title, "ns", Target::WorstNoWorse("rayon"))
        .ours(round_trip::<shiftwork_pool::ThreadPool>)
        .peer("rayon", round_trip::<rayon_core::ThreadPool>)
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
