//! The twenty rows that a user would ask about first.

/// As a filter, it stands for all of them.
pub(crate) const FILTER: &str = "headline";

const ROWS: [&str; 20] = [
    "pool/plain/tiny-1x2",
    "pool/plain/round-trip",
    "pool/plain/wake",
    "pool/plain/10us",
    "pool/burst/64",
    "pool/everyday/join-all",
    "pool/everyday/bounded",
    "pool/everyday/priorities",
    "pool/everyday/scope",
    "pool/everyday/async",
    "pool/everyday/fan-out",
    "pool/everyday/map-single",
    "pool/recursion/tiny",
    "pool/programs/du",
    "pool/programs/pipeline",
    "pool/lanes/serial",
    "queue/cap1024/1x1",
    "timer/cancel/newest",
    "timer/lateness/default",
    "timer/everyday/on-pool",
];

pub(crate) fn has(row: &str) -> bool {
    ROWS.contains(&row)
}
