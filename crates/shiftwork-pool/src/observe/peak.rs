//! The gauge of the most threads at once, which the pools of one label share.
//!
//! Peaks do not add up as the other gauges do, and a gauge cannot be read back. So the
//! pools of a label count their threads together, for as long as any of them exists.

use std::collections::BTreeMap;
use std::ptr;
use std::sync::LazyLock;

use metrics::Gauge;
use shiftwork_sync::Mutex;

static GROUPS: LazyLock<Mutex<BTreeMap<Series, Group>>> = LazyLock::new(Mutex::default);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Series {
    recorder_address: usize,
    label: String,
}

#[derive(Default)]
struct Group {
    pools: usize,
    threads: usize,
    peak: usize,
}

/// One pool's part in its group.
#[derive(Default)]
struct Share {
    threads: usize,
    peak: usize,
}

impl Share {
    /// A thread in its stop hook may have a successor already, and the pool's peak omits it.
    fn counted(&self) -> usize {
        self.threads.min(self.peak)
    }
}

pub(super) struct PeakGauge {
    gauge: Gauge,
    series: Series,
    share: Mutex<Share>,
}

impl PeakGauge {
    /// `gauge` is from the current recorder.
    pub(super) fn new(gauge: Gauge, label: &str) -> Self {
        let recorder_address = metrics::with_recorder(|recorder| ptr::from_ref(recorder).addr());
        let series = Series { recorder_address, label: label.to_owned() };
        GROUPS.lock().entry(series.clone()).or_default().pools += 1;
        Self { gauge, series, share: Mutex::default() }
    }

    pub(super) fn thread_started(&self, peak_of_pool: usize) {
        let mut peak = self.change(|share| {
            share.threads += 1;
            share.peak = share.peak.max(peak_of_pool);
        });
        // A recorder is called unlocked, so this may overwrite a higher value. Then it goes again.
        let mut shown = 0;
        while shown != peak {
            self.gauge.set(peak as f64);
            (shown, peak) = (peak, self.change(|_| ()));
        }
    }

    pub(super) fn thread_stopped(&self) {
        self.change(|share| share.threads -= 1);
    }

    /// Returns the group's peak.
    fn change(&self, change: impl FnOnce(&mut Share)) -> usize {
        let (mut groups, mut share) = (GROUPS.lock(), self.share.lock());
        let group = groups.get_mut(&self.series).expect("a group outlives its pools");
        group.threads -= share.counted();
        change(&mut share);
        group.threads += share.counted();
        group.peak = group.peak.max(group.threads).max(share.peak);
        group.peak
    }
}

impl Drop for PeakGauge {
    fn drop(&mut self) {
        let mut groups = GROUPS.lock();
        let group = groups.get_mut(&self.series).expect("a group outlives its pools");
        group.pools -= 1;
        if group.pools == 0 {
            groups.remove(&self.series);
        }
    }
}
