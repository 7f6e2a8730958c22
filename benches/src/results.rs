//! A row's samples, and what they say about its target.

use std::cmp::Ordering;
use std::fmt;
use std::num::ParseFloatError;
use std::str::FromStr;

use crate::row::{Contender, Role, Row, Target};

/// The lowest ratio that still counts as level with a peer.
pub(crate) const LEVEL: f64 = 0.95;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Sample {
    Value(f64),
    CutOff,
    Failed,
}

impl fmt::Display for Sample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Value(value) => value.fmt(f),
            Self::CutOff => f.write_str("cut off"),
            Self::Failed => f.write_str("failed"),
        }
    }
}

impl FromStr for Sample {
    type Err = ParseFloatError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "cut off" => Ok(Self::CutOff),
            "failed" => Ok(Self::Failed),
            number => number.parse().map(Self::Value),
        }
    }
}

/// One contender's samples.
pub(crate) struct Series<'a> {
    pub(crate) contender: &'a Contender,
    pub(crate) samples: Vec<Sample>,
}

impl Series<'_> {
    /// Ascending. A sample that did not finish is infinite.
    pub(crate) fn sorted(&self) -> Vec<f64> {
        let mut values = Vec::from_iter(self.samples.iter().map(|sample| match sample {
            Sample::Value(value) => *value,
            Sample::CutOff | Sample::Failed => f64::INFINITY,
        }));
        values.sort_by(f64::total_cmp);
        values
    }

    pub(crate) fn median(&self) -> f64 {
        median(self.sorted())
    }

    pub(crate) fn by_median(a: &&Self, b: &&Self) -> Ordering {
        a.median().total_cmp(&b.median())
    }

    pub(crate) fn count(&self, kind: Sample) -> usize {
        self.samples.iter().filter(|sample| **sample == kind).count()
    }

    /// It has had two tries, and finished none.
    pub(crate) fn is_hopeless(&self) -> bool {
        self.samples.len() >= 2 && self.sorted()[0].is_infinite()
    }
}

pub(crate) fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
}

pub(crate) struct Results<'a> {
    pub(crate) row: &'a Row,
    pub(crate) series: Vec<Series<'a>>,
    /// A cache line's round trip in nanoseconds, as each round found it.
    pub(crate) line_trips: Vec<f64>,
}

impl<'a> Results<'a> {
    pub(crate) fn new(row: &'a Row) -> Self {
        let empty = |contender| Series { contender, samples: Vec::new() };
        Self { row, series: row.contenders.iter().map(empty).collect(), line_trips: Vec::new() }
    }

    pub(crate) fn ours(&self) -> &Series<'a> {
        &self.series[0]
    }

    fn fastest_peer(&self) -> Option<&Series<'a>> {
        let peers = self.series.iter().filter(|series| series.contender.role == Role::Peer);
        peers.min_by(Series::by_median)
    }

    /// What the target compares the first contender with.
    pub(crate) fn rival(&self) -> Option<&Series<'a>> {
        match self.row.target {
            Target::LeadOver(name, _) | Target::WorstNoWorse(name) => {
                self.series.iter().find(|s| s.contender.name == name)
            }
            Target::Growth(_) => self.series[1..].iter().max_by(Series::by_median),
            Target::Lead(_) | Target::NoWorse | Target::AtMost(_) => self.fastest_peer(),
        }
    }

    /// The rival's figure over ours, if the target is a ratio and the rival ran.
    pub(crate) fn ratio(&self) -> Option<f64> {
        let rival = self.rival().filter(|_| !matches!(self.row.target, Target::AtMost(_)))?;
        if let Target::WorstNoWorse(_) = self.row.target {
            return Some(rival.sorted().pop()? / self.ours().sorted().pop()?);
        }
        Some(rival.median() / self.ours().median())
    }

    /// `None` if the peers that the target needs were left out.
    pub(crate) fn is_met(&self) -> Option<bool> {
        // One hang or lost item of ours is a miss, whatever the median.
        let mut own = self.series.iter().filter(|series| series.contender.role == Role::Ours);
        if own.any(|series| series.sorted().contains(&f64::INFINITY)) {
            return Some(false);
        }
        Some(match self.row.target {
            Target::Lead(lead) | Target::LeadOver(_, lead) => self.ratio()? >= lead,
            Target::NoWorse => self.ratio()? >= LEVEL,
            Target::WorstNoWorse(_) => self.ratio()? >= 1.0,
            Target::AtMost(limit) => self.ours().median() <= limit,
            Target::Growth(limit) => self.ratio()? <= limit,
        })
    }

    pub(crate) fn has_failure(&self) -> bool {
        self.series.iter().any(|series| series.count(Sample::Failed) > 0)
    }
}

#[cfg(test)]
mod tests {
    use super::Sample::{CutOff, Value};
    use super::*;

    fn judge(target: Target, samples: [&[Sample]; 4]) -> (Option<f64>, Option<bool>) {
        let row = Row::new("row", "", "ns", target).ours(|| 0.0);
        let row = row.peer("a", || 0.0).peer("b", || 0.0).peer("c", || 0.0).set_aside(&["c"], "");
        let mut results = Results::new(&row);
        for (series, samples) in results.series.iter_mut().zip(samples) {
            series.samples = samples.to_vec();
        }
        (results.ratio(), results.is_met())
    }

    const SAMPLES: [&[Sample]; 4] = [
        &[Value(90.0), Value(10.0), Value(9.0)],
        &[Value(50.0)],
        &[CutOff, Value(30.0), Value(1.0)],
        &[Value(1.0)],
    ];

    #[test]
    fn the_ratio_is_of_medians_and_against_the_fastest_peer() {
        assert_eq!(judge(Target::Lead(3.0), SAMPLES), (Some(3.0), Some(true)));
        assert_eq!(judge(Target::Lead(3.1), SAMPLES), (Some(3.0), Some(false)));
    }

    #[test]
    fn a_target_may_name_its_peer() {
        assert_eq!(judge(Target::LeadOver("a", 4.0), SAMPLES), (Some(5.0), Some(true)));
    }

    #[test]
    fn a_good_median_does_not_excuse_a_bad_worst_sample() {
        assert_eq!(judge(Target::WorstNoWorse("a"), SAMPLES), (Some(50.0 / 90.0), Some(false)));
    }

    #[test]
    fn growth_is_judged_by_the_dearest_size() {
        assert_eq!(judge(Target::Growth(4.0), SAMPLES), (Some(5.0), Some(false)));
    }

    #[test]
    fn one_hang_of_ours_misses_the_target() {
        let mut samples = SAMPLES;
        samples[0] = &[Value(1.0), Value(1.0), CutOff];
        assert_eq!(judge(Target::AtMost(2.0), samples), (None, Some(false)));
    }
}
