//! One series of one recorder, which all owners with its label share.
//!
//! An exporter may drop a series that is idle, and never says so. So a handle is fetched anew after
//! any pause, and a gauge is set to its whole value. That takes the sum over the owners, kept here.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::mem;
use std::sync::{Arc, LazyLock, Weak};
use std::time::Duration;

use metrics::{Counter, Gauge, Histogram, IntoF64, Key, Level, Metadata, Recorder, Unit};
use shiftwork_sync::{Mutex, MutexGuard, Tick};

use super::address_of;

/// After so long a silence, a counter is raised to its total, in case that it was dropped. Doing so
/// sooner would cost a StatsD exporter the increments that it has not flushed yet.
pub(super) const LONG_SILENCE: Duration = Duration::from_secs(15);

/// A handle serves for this long, since fetching one costs several times as much as using it.
pub(super) const HANDLE_LIFE: Duration = Duration::from_micros(20);

static METADATA: Metadata<'static> = Metadata::new("shiftwork", Level::INFO, Some(module_path!()));

/// The series that have an owner, by their recorder's address and their key.
static ALL: LazyLock<Mutex<BTreeMap<Id, Weak<Series>>>> = LazyLock::new(Mutex::default);

type Id = (u64, Key);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Counter,
    Gauge,
    Peak,
    Age,
    Histogram,
}

enum Handle {
    Counter(Counter),
    Gauge(Gauge),
    Histogram(Histogram),
}

pub(super) struct Series {
    id: Id,
    kind: Kind,
    /// For the threads that cannot reach the recorder, which may be local to the one that found it.
    first_handle: Handle,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Over all owners.
    value: u64,
    /// For a peak, the present sum.
    sum: u64,
    /// For an age, how many owners have each that is above zero.
    ages: BTreeMap<u64, usize>,
    last_sent: (u64, Tick),
    last_fetched: Option<(Handle, Tick)>,
    is_being_sent: bool,
    must_be_sent: bool,
}

impl Kind {
    fn register(self, recorder: &dyn Recorder, key: &Key) -> Handle {
        match self {
            Self::Counter => Handle::Counter(recorder.register_counter(key, &METADATA)),
            Self::Histogram => Handle::Histogram(recorder.register_histogram(key, &METADATA)),
            _ => Handle::Gauge(recorder.register_gauge(key, &METADATA)),
        }
    }

    fn describe(self, recorder: &dyn Recorder, key: &Key, help: &'static str) {
        let (name, help) = (key.name_shared(), help.into());
        match self {
            Self::Counter => recorder.describe_counter(name, Some(Unit::Count), help),
            Self::Gauge | Self::Peak => recorder.describe_gauge(name, Some(Unit::Count), help),
            Self::Age => recorder.describe_gauge(name, Some(Unit::Seconds), help),
            Self::Histogram => recorder.describe_histogram(name, Some(Unit::Seconds), help),
        }
    }
}

impl Series {
    /// The series of `key`, which is made if it has no other owner.
    pub(super) fn join(
        recorder: &dyn Recorder,
        key: Key,
        help: &'static str,
        kind: Kind,
    ) -> Arc<Self> {
        kind.describe(recorder, &key, help);
        let (first_handle, id) = (kind.register(recorder, &key), (address_of(recorder), key));
        let mut all = ALL.lock();
        if let Some(series) = all.get(&id).and_then(Weak::upgrade) {
            return series;
        }
        let series = Arc::new(Self { id: id.clone(), kind, first_handle, state: Mutex::default() });
        all.insert(id, Arc::downgrade(&series));
        series
    }

    /// One owner's value has changed.
    pub(super) fn change_part(&self, from: u64, to: u64) {
        let state = &mut *self.state.lock();
        if self.kind == Kind::Age {
            match state.ages.get_mut(&from) {
                Some(owners @ 2..) => *owners -= 1,
                _ => _ = state.ages.remove(&from),
            }
            if to > 0 {
                *state.ages.entry(to).or_default() += 1;
            }
            state.value = state.ages.last_key_value().map_or(0, |(&age, _)| age);
            return;
        }
        state.sum = state.sum.wrapping_sub(from).wrapping_add(to);
        // A count is taken back for a moment if a task's thread fails to start.
        state.value = if self.kind == Kind::Gauge { state.sum } else { state.value.max(state.sum) };
    }

    /// One thread at a time sends, so that an old value never overwrites a newer one. It goes on
    /// for as long as others come meanwhile, and those never wait for it.
    pub(super) fn send(&self, now: Tick) {
        struct Turn<'a>(MutexGuard<'a, State>);

        impl Drop for Turn<'_> {
            fn drop(&mut self) {
                self.0.is_being_sent = false; // Also if the recorder panics.
            }
        }

        let mut state = self.state.lock();
        state.must_be_sent = true;
        if mem::replace(&mut state.is_being_sent, true) {
            drop(state);
            // Or a steady stream of newcomers would keep the sender from its own work.
            return std::thread::yield_now();
        }
        let Turn(state) = &mut Turn(state);
        while mem::take(&mut state.must_be_sent) {
            let (value, (sent, sent_at)) = (state.value, state.last_sent);
            state.last_sent = (value, now);
            let was_silent = sent > 0 && now.since(sent_at) >= LONG_SILENCE;
            let last_fetched = state.last_fetched.take();
            state.last_fetched = MutexGuard::unlocked(state, || {
                let fetched = last_fetched.filter(|(_, at)| now.since(*at) < HANDLE_LIFE);
                let fetched = fetched.or_else(|| Some((self.fetch_handle()?, now)));
                match fetched.as_ref().map_or(&self.first_handle, |(handle, _)| handle) {
                    Handle::Counter(counter) => {
                        if was_silent {
                            counter.absolute(sent);
                        }
                        counter.increment(value - sent);
                    }
                    Handle::Gauge(age) if self.kind == Kind::Age => {
                        age.set(Duration::from_nanos(value));
                    }
                    Handle::Gauge(gauge) => gauge.set(value as f64),
                    Handle::Histogram(_) => {}
                }
                fetched
            });
        }
    }

    pub(super) fn record(&self, duration: Duration) {
        if let Handle::Histogram(it) = self.fetch_handle().as_ref().unwrap_or(&self.first_handle) {
            it.record(duration);
        }
    }

    /// `None` if this thread cannot reach the recorder.
    fn fetch_handle(&self) -> Option<Handle> {
        let (address, key) = &self.id;
        metrics::with_recorder(|recorder| {
            (address_of(recorder) == *address).then(|| self.kind.register(recorder, key))
        })
    }
}

impl Drop for Series {
    fn drop(&mut self) {
        let mut all = ALL.lock();
        // A new owner may have made a successor already.
        if all.get(&self.id).is_some_and(|series| series.strong_count() == 0) {
            all.remove(&self.id);
        }
    }
}

/// Offers the gauge of `key` a change of zero, and says whether it took that. A no-op gauge takes
/// nothing, and those are what `metrics` hands out while there is no recorder.
pub(super) fn takes_values(recorder: &dyn Recorder, key: &Key) -> bool {
    struct Zero<'a>(&'a Cell<bool>);

    impl IntoF64 for Zero<'_> {
        fn into_f64(self) -> f64 {
            self.0.set(true);
            0.0
        }
    }
    let was_taken = Cell::new(false);
    recorder.register_gauge(key, &METADATA).increment(Zero(&was_taken));
    was_taken.get()
}

#[cfg(test)]
pub(super) fn count_with_label(value: &str) -> usize {
    ALL.lock().keys().filter(|(_, key)| key.labels().any(|it| it.value() == value)).count()
}
