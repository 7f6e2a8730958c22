#![doc = include_str!("../README.md")]

#[cfg_attr(not(feature = "metrics"), path = "no_meters.rs")]
mod meters;
mod metric;
mod table;

pub use meters::{Meters, Unsent};
pub use metric::{Histogram, Metric, Source};
pub use table::write_table;
