//! What a pool or a timer says about each of its metrics.

use std::time::Duration;

/// A metric that follows one field of the stats `S`: its name, its description, and the field.
#[derive(Debug)]
pub struct Metric<S>(pub &'static str, pub &'static str, pub Source<S>);

/// How a field is read, and what is shown for several owners with one label.
#[derive(Debug)]
pub enum Source<S> {
    /// A count that never falls. The sum is shown, with that of the owners that are gone.
    Counter(fn(&S) -> u64),
    /// The sum is shown. A value above 10¹² means "no limit", and counts as that.
    Gauge(fn(&S) -> usize),
    /// The highest sum so far is shown.
    Peak(fn(&S) -> usize),
    /// The longest is shown, in seconds.
    Age(fn(&S) -> Duration),
}

/// A histogram of seconds: its name and its description.
#[derive(Debug)]
pub struct Histogram(pub &'static str, pub &'static str);
