//! A row: one workload, those who run it, and the target.

use std::time::Duration;

/// The name of our contender in a row that has peers.
pub(crate) const OURS: &str = "shiftwork";

pub(crate) struct Row {
    pub(crate) name: String,
    pub(crate) title: String,
    pub(crate) unit: &'static str,
    pub(crate) target: Target,
    /// The first is the one that the target judges.
    pub(crate) contenders: Vec<Contender>,
    pub(crate) machine: Machine,
    pub(crate) time_limit: Duration,
    /// For a count that does not vary, or samples that take seconds.
    pub(crate) most_rounds: usize,
}

#[derive(Clone, Copy)]
pub(crate) enum Target {
    /// The fastest peer takes at least this many times as long.
    Lead(f64),
    /// The named peer takes at least this many times as long.
    LeadOver(&'static str, f64),
    /// Level with the fastest peer, for figures that the system sets more than the library.
    NoWorse,
    /// Our worst sample is no worse than the named peer's.
    WorstNoWorse(&'static str),
    /// In the row's unit.
    AtMost(f64),
    /// The contenders are sizes of one load, and none costs more than this many times the first.
    Growth(f64),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Machine {
    Quiet,
    BesideBusyLoop,
    #[cfg(target_os = "linux")]
    OneCpu,
}

pub(crate) struct Contender {
    pub(crate) name: String,
    pub(crate) role: Role,
    pub(crate) build: Build,
    /// Takes one sample. It has a process to itself, and need not clean up.
    pub(crate) sample: Box<dyn Fn() -> f64>,
}

/// Features and flags are fixed when a program is built, so a contender may need its own.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Build {
    Plain,
    /// With `tracing` and `metrics`.
    Instrumented,
    TimedLocks,
}

impl Build {
    pub(crate) const THIS: Self = if cfg!(shiftwork_timed_locks) {
        Self::TimedLocks
    } else if cfg!(feature = "instrumented") {
        Self::Instrumented
    } else {
        Self::Plain
    };
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Ours,
    Peer,
    /// Shown but not compared with, because it does less than the row asks.
    Aside(&'static str),
}

impl Row {
    pub(crate) fn new(
        name: impl Into<String>,
        title: impl Into<String>,
        unit: &'static str,
        target: Target,
    ) -> Self {
        Self {
            name: name.into(),
            title: title.into(),
            unit,
            target,
            contenders: Vec::new(),
            machine: Machine::Quiet,
            time_limit: Duration::from_secs(4),
            most_rounds: usize::MAX,
        }
    }

    pub(crate) fn ours(self, sample: impl Fn() -> f64 + 'static) -> Self {
        let mut row = self.variant(OURS, sample);
        row.contenders.rotate_right(1);
        row
    }

    pub(crate) fn ours_in(self, build: Build, sample: impl Fn() -> f64 + 'static) -> Self {
        let mut row = self.ours(sample);
        row.contenders[0].build = build;
        row
    }

    /// Adds another type of ours, or another size of the load.
    pub(crate) fn variant(self, name: &str, sample: impl Fn() -> f64 + 'static) -> Self {
        self.with(name, Role::Ours, sample)
    }

    pub(crate) fn peer(self, name: &str, sample: impl Fn() -> f64 + 'static) -> Self {
        self.with(name, Role::Peer, sample)
    }

    fn with(mut self, name: &str, role: Role, sample: impl Fn() -> f64 + 'static) -> Self {
        let (name, sample) = (name.to_owned(), Box::new(sample));
        self.contenders.push(Contender { name, role, build: Build::Plain, sample });
        self
    }

    /// Adds a variant for a million items and one for ten million.
    pub(crate) fn one_and_ten_million(self, sample: fn(u64) -> f64) -> Self {
        self.variant("1M", move || sample(1_000_000))
            .variant("10M", move || sample(10_000_000))
            .time_limit(15)
    }

    pub(crate) fn set_aside(mut self, names: &[&str], reason: &'static str) -> Self {
        let named = self.contenders.iter_mut().filter(|each| names.contains(&&*each.name));
        named.for_each(|each| each.role = Role::Aside(reason));
        self
    }

    pub(crate) fn time_limit(self, seconds: u64) -> Self {
        Self { time_limit: Duration::from_secs(seconds), ..self }
    }

    pub(crate) fn counted(self) -> Self {
        Self { most_rounds: 1, ..self.time_limit(15) }
    }

    pub(crate) fn contender(&self, name: &str) -> Option<&Contender> {
        self.contenders.iter().find(|each| each.name == name)
    }
}
