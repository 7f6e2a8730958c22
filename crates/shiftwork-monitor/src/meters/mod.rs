//! Publishes the stats of one owner, a pool or a timer, through the `metrics` crate.
//!
//! A recorder is user code, so there are two steps. The owner [notes](Meters::note) its stats under
//! its own lock, which keeps them in order, and [sends](Meters::send) what changed after unlocking.

mod series;
#[cfg(test)]
mod tests;

use std::sync::{Arc, OnceLock};
use std::time::Duration;
use std::{fmt, ptr};

use metrics::{Key, Label, Recorder};
use shiftwork_sync::tally::{AtomicU64, Relaxed};
use shiftwork_sync::{Clock, Tick};

use self::series::{Kind, Series};
use crate::{Histogram, Metric, Source};

/// After this long the unchanged metrics are sent too, since an exporter may have dropped them.
const REFRESH: Duration = Duration::from_millis(100);

/// What "no limit" counts as. Unlike infinity, it can be added and taken away exactly.
const NO_LIMIT: u64 = 1_000_000_000_000;

/// The metrics of one owner, whose stats are an `S`.
///
/// They go to the first recorder that [`Self::find_recorder`] meets. Until then they take no
/// lock and read no clock.
pub struct Meters<S: 'static> {
    label: Label,
    metrics: &'static [Metric<S>],
    histograms: &'static [Histogram],
    /// The last recorder that was asked whether it wants these metrics.
    last_asked: AtomicU64,
    recorded: OnceLock<Recorded>,
}

struct Recorded {
    /// The series of each metric, and this owner's part in it.
    parts: Vec<(Arc<Series>, AtomicU64)>,
    histograms: Vec<Arc<Series>>,
    next_refresh: AtomicU64,
}

/// The metrics that were noted, and are to be sent.
#[derive(Debug)]
#[must_use = "the recorder learns nothing before `send`"]
pub struct Unsent {
    /// A bit for each metric.
    which: u64,
    noted_at: Tick,
}

impl<S> Meters<S> {
    /// Meters whose series have `label`, a key and its value. It calls no recorder.
    ///
    /// # Panics
    ///
    /// If there are more than 64 `metrics`.
    pub fn new(
        label: (&'static str, &str),
        metrics: &'static [Metric<S>],
        histograms: &'static [Histogram],
    ) -> Self {
        assert!(metrics.len() <= u64::BITS as usize);
        let label = Label::new(label.0, label.1.to_owned());
        Self { label, metrics, histograms, last_asked: 0.into(), recorded: OnceLock::new() }
    }

    /// Looks for a recorder, which takes a few nanoseconds. It is true once: when one is
    /// found, and the owner must note its stats. No lock may be held.
    #[inline]
    pub fn find_recorder(&self) -> bool {
        metrics::with_recorder(|recorder| {
            address_of(recorder) != self.last_asked.load(Relaxed) && self.ask(recorder)
        })
    }

    #[cold]
    fn ask(&self, recorder: &dyn Recorder) -> bool {
        if self.has_recorder() {
            return false;
        }
        self.last_asked.store(address_of(recorder), Relaxed);
        let key = |name| Key::from_parts(name, vec![self.label.clone()]);
        let mut gauges = self.metrics.iter().filter(|it| it.2.kind() != Kind::Counter);
        if !gauges.any(|Metric(name, ..)| series::takes_values(recorder, &key(*name))) {
            return false;
        }
        let join = |name, help, kind| Series::join(recorder, key(name), help, kind);
        let parts = self.metrics.iter().map(|it| (join(it.0, it.1, it.2.kind()), 0.into()));
        let histograms = self.histograms.iter().map(|it| join(it.0, it.1, Kind::Histogram));
        let (parts, histograms) = (parts.collect(), histograms.collect());
        self.recorded.set(Recorded { parts, histograms, next_refresh: 0.into() }).is_ok()
    }

    /// Whether a recorder has been found.
    #[inline]
    pub fn has_recorder(&self) -> bool {
        self.recorded.get().is_some()
    }

    /// Takes the owner's `stats`, if there is a recorder. Call it under the lock that guards them.
    /// It runs no user code.
    #[inline]
    pub fn note(&self, stats: impl FnOnce() -> S) -> Option<Unsent> {
        // An exporter's idle time-out is real time, whatever the owner's clock.
        self.note_at(self.recorded.get()?, &stats(), Clock::default().now())
    }

    fn note_at(&self, recorded: &Recorded, stats: &S, now: Tick) -> Option<Unsent> {
        let mut which = 0;
        for (index, (metric, (series, part))) in
            self.metrics.iter().zip(&recorded.parts).enumerate()
        {
            let (from, to) = (part.load(Relaxed), metric.2.read(stats));
            if from != to {
                part.store(to, Relaxed);
                series.change_part(from, to);
                which |= 1 << index;
            }
        }
        if now.0 >= recorded.next_refresh.load(Relaxed) {
            recorded.next_refresh.store(now.after(REFRESH).0, Relaxed);
            which = u64::MAX;
        }
        (which != 0).then_some(Unsent { which, noted_at: now })
    }

    /// Tells the recorder what was noted. No lock may be held.
    pub fn send(&self, unsent: Unsent) {
        let Some(recorded) = self.recorded.get() else { return };
        for (index, (series, _)) in recorded.parts.iter().enumerate() {
            if unsent.which >> index & 1 == 1 {
                series.send(unsent.noted_at);
            }
        }
    }

    /// Adds one duration to each of the histograms, in their order. No lock may be held.
    #[inline]
    pub fn record(&self, durations: &[Duration]) {
        let Some(recorded) = self.recorded.get() else { return };
        for (series, &duration) in recorded.histograms.iter().zip(durations) {
            series.record(duration);
        }
    }
}

impl<S> fmt::Debug for Meters<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Meters").field("label", &self.label).finish_non_exhaustive()
    }
}

impl<S> Source<S> {
    fn kind(&self) -> Kind {
        match self {
            Self::Counter(_) => Kind::Counter,
            Self::Gauge(_) => Kind::Gauge,
            Self::Peak(_) => Kind::Peak,
            Self::Age(_) => Kind::Age,
        }
    }

    fn read(&self, stats: &S) -> u64 {
        match self {
            Self::Counter(read) => read(stats),
            Self::Gauge(read) | Self::Peak(read) => match read(stats) {
                usize::MAX => NO_LIMIT,
                value => NO_LIMIT.min(value as u64),
            },
            Self::Age(read) => Tick::ZERO.after(read(stats)).0,
        }
    }
}

/// What tells one recorder from another.
#[inline]
fn address_of(recorder: &dyn Recorder) -> u64 {
    ptr::from_ref(recorder).addr() as u64
}
