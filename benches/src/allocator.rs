//! The system's allocator, counting only once a sample asks it to.
//!
//! Counting all the time would slow whichever contender allocates most.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64};

static COUNTING: AtomicBool = AtomicBool::new(false);
static ALLOCATIONS: AtomicI64 = AtomicI64::new(0);
static BYTES: AtomicI64 = AtomicI64::new(0);

pub(crate) fn start_counting() {
    COUNTING.store(true, Relaxed);
}

pub(crate) fn allocations() -> f64 {
    ALLOCATIONS.load(Relaxed) as f64
}

/// Bytes asked for and not given back. The allocator's own overhead is not among them.
pub(crate) fn bytes_held() -> f64 {
    BYTES.load(Relaxed) as f64
}

pub(crate) fn megabytes_held() -> f64 {
    bytes_held() / 1e6
}

#[inline]
fn count(taken: usize, freed: usize) {
    if COUNTING.load(Relaxed) {
        ALLOCATIONS.fetch_add(i64::from(taken > 0), Relaxed);
        BYTES.fetch_add(taken as i64 - freed as i64, Relaxed);
    }
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call goes to `System` unchanged, and counting neither allocates nor unwinds.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size(), 0);
        // SAFETY: the caller vouches for `layout`.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        count(layout.size(), 0);
        // SAFETY: the caller vouches for `layout`.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        count(size, layout.size());
        // SAFETY: the caller owns `block`, which came from `System`, and vouches for `size`.
        unsafe { System.realloc(block, layout, size) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        count(0, layout.size());
        // SAFETY: the caller owns `block`, which came from `System` with this layout.
        unsafe { System.dealloc(block, layout) }
    }
}
