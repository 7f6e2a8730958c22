//! A scope in which each task adds eight more.

use std::time::Instant;

use shiftwork_pool::{Scope, ThreadPool};

use super::workloads::warm;
use crate::row::{Row, Target};
use crate::tally;
use crate::{cores, load};

const CHILDREN: u64 = 8;

/// The nodes are numbered level by level, and this many fill eight levels.
const NODES: u64 = (CHILDREN.pow(8) - 1) / (CHILDREN - 1);

pub(super) fn rows() -> Vec<Row> {
    let title = "A recursive scope of 2.4 million tiny tasks";
    vec![
        Row::new("pool/recursion/tiny", title, "ns/task", Target::Lead(1.0))
            .ours(ours)
            .peer("rayon", rayon),
        #[cfg(target_os = "linux")]
        Row::new(
            "pool/recursion/memory",
            "Peak memory of the recursive scope",
            "MB",
            Target::Lead(0.5),
        )
        .ours(|| peak_megabytes(ours))
        .peer("rayon", || peak_megabytes(rayon)),
    ]
}

fn children(node: u64) -> impl Iterator<Item = u64> {
    let first = node * CHILDREN + 1;
    first..NODES.min(first + CHILDREN)
}

fn ours() -> f64 {
    fn visit<'scope>(scope: &'scope Scope<'scope, '_>, node: u64) {
        tally::record(node);
        children(node).for_each(|child| scope.execute(move || visit(scope, child)).unwrap());
    }
    let pool = warm::<ThreadPool>(cores::workers());
    time(|| pool.scope(|scope| visit(scope, 0)).unwrap())
}

fn rayon() -> f64 {
    fn visit(scope: &rayon_core::Scope<'_>, node: u64) {
        tally::record(node);
        children(node).for_each(|child| scope.spawn(move |scope| visit(scope, child)));
    }
    let pool = warm::<rayon_core::ThreadPool>(cores::workers());
    time(|| pool.scope(|scope| visit(scope, 0)))
}

fn time(walk: impl FnOnce()) -> f64 {
    let start = Instant::now();
    walk();
    let time = start.elapsed();
    tally::wait_for((0..NODES).collect());
    load::nanos_each(time, NODES)
}

/// The most that the whole process has had resident, once `walk` has run.
#[cfg(target_os = "linux")]
fn peak_megabytes(walk: fn() -> f64) -> f64 {
    walk();
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    peak.trim_end_matches("kB").trim().parse::<f64>().unwrap() * 1024.0 / 1e6
}
