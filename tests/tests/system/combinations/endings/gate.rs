//! Lets a number of nodes pass, and holds the rest until the ending has begun.

use std::sync::{Condvar, Mutex};

pub(super) struct Gate {
    state: Mutex<State>,
    opened: Condvar,
}

struct State {
    passes_left: usize,
    has_held_somebody: bool,
}

impl Gate {
    pub(super) fn new(passes: usize) -> Self {
        let state = State { passes_left: passes, has_held_somebody: false };
        Self { state: Mutex::new(state), opened: Condvar::new() }
    }

    pub(super) fn pass(&self) {
        let mut state = self.state.lock().unwrap();
        while state.passes_left == 0 {
            state.has_held_somebody = true;
            state = self.opened.wait(state).unwrap();
        }
        state.passes_left -= 1;
    }

    pub(super) fn has_held_somebody(&self) -> bool {
        self.state.lock().unwrap().has_held_somebody
    }

    pub(super) fn open(&self) {
        self.state.lock().unwrap().passes_left = usize::MAX;
        self.opened.notify_all();
    }
}
