//! Three kinds of task, which want a few threads, many, and exactly 16.

use std::hint::black_box;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    Compute,
    Sleep,
    Service,
}

impl Kind {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Compute => "compute",
            Self::Sleep => "sleep",
            Self::Service => "service",
        }
    }

    pub(crate) fn title(self) -> &'static str {
        match self {
            Self::Compute => "Tasks compute",
            Self::Sleep => "Tasks sleep",
            Self::Service => "Tasks call a service",
        }
    }

    pub(crate) fn run(self) {
        match self {
            Self::Compute => {
                let step = |state: u64, _| (state ^ (state >> 7)).wrapping_mul(0x9E37_79B9);
                black_box((0..500_000).fold(black_box(1), step));
            }
            Self::Sleep => thread::sleep(Duration::from_millis(40)),
            Self::Service => call_service(),
        }
    }
}

/// It answers in 4 ms, and thrashes with more than 16 callers.
fn call_service() {
    static CALLERS: AtomicU32 = AtomicU32::new(0);
    let crowding = f64::from(CALLERS.fetch_add(1, Relaxed) + 1) / 16.0;
    thread::sleep(Duration::from_millis(4).mul_f64(crowding.max(1.0).powf(1.5)));
    CALLERS.fetch_sub(1, Relaxed);
}
