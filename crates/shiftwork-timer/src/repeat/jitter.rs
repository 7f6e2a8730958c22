//! Random delays that a seed repeats.

use std::time::Duration;

use shiftwork_sync::Tick;

/// One task's own sequence, so that the order in which tasks run does not change it.
#[derive(Default)]
pub(crate) struct Jitter {
    max_nanos: u64,
    state: u64,
}

impl Jitter {
    /// The delays of up to `max` for the task that a timer with `seed` accepts as its `number`th.
    pub(crate) fn new(max: Duration, seed: u64, number: u64) -> Self {
        Self { max_nanos: Tick::ZERO.after(max).0, state: scramble(scramble(seed) ^ number) }
    }

    pub(crate) fn draw(&mut self) -> Duration {
        self.state = self.state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let scaled = u128::from(scramble(self.state)) * (u128::from(self.max_nanos) + 1);
        Duration::from_nanos((scaled >> 64) as u64)
    }
}

/// The output step of Steele, Lea and Flood's SplitMix64.
fn scramble(bits: u64) -> u64 {
    let bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}
