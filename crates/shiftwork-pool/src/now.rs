//! One reading of the clock, made only if someone asks for it.

use std::cell::Cell;

use shiftwork_sync::{Clock, Tick};

pub(crate) struct Now<'a> {
    clock: &'a Clock,
    /// `Tick::NEVER` until the clock is read.
    reading: Cell<Tick>,
}

impl<'a> Now<'a> {
    #[inline]
    pub(crate) fn new(clock: &'a Clock) -> Self {
        Self { clock, reading: Cell::new(Tick::NEVER) }
    }

    #[inline]
    pub(crate) fn get(&self) -> Tick {
        if self.reading.get() == Tick::NEVER {
            self.reading.set(self.clock.now());
        }
        self.reading.get()
    }

    /// Whether `tick` has come. For `Tick::NEVER` it reads no clock.
    #[inline]
    pub(crate) fn has_reached(&self, tick: Tick) -> bool {
        tick != Tick::NEVER && self.get() >= tick
    }

    /// Call it when any length of time may have passed.
    #[inline]
    pub(crate) fn forget(&self) {
        self.reading.set(Tick::NEVER);
    }
}

impl shiftwork_backlog::Now for Now<'_> {
    #[inline]
    fn get(&self) -> Tick {
        Now::get(self)
    }
}
