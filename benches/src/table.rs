//! Results as text.

use anyhow::{Context, Result};

use crate::results::{LEVEL, Results, Sample, Series, median};
use crate::row::{OURS, Role, Row, Target};

/// Every contender of one row, for the terminal.
pub(crate) fn in_full(results: &Results<'_>) -> String {
    let row = results.row;
    let mut text = format!("{}: {} ({})\n", row.name, row.title, row.unit);
    for series in &results.series {
        let (name, median) = (&series.contender.name, figure(series.median()));
        let line = format!("  {name:<24}{median:>9}  {}", remarks(series).join("; "));
        text += &format!("{}\n", line.trim_end());
    }
    text += &format!("  {}\n", host(results.line_trips.clone()));
    let comparison = results.rival().zip(results.ratio()).map(|(rival, ratio)| match row.target {
        Target::Growth(_) => format!("{} at {}; ", times(ratio), rival.contender.name),
        _ => format!("{} {}; ", times(ratio), rival.contender.name),
    });
    let comparison = comparison.unwrap_or_default();
    text + &format!("  => {comparison}target {}: {}\n", target(row), verdict(results))
}

/// One line for each row. The fastest peer is named even if the target compares with another.
pub(crate) fn markdown(all: &[&Results<'_>]) -> String {
    let mut text =
        "| Workload | Unit | shiftwork | Compared with | Ratio | Target | Result | Trip |\n\
                    |---|---|---|---|---|---|---|---|\n"
            .to_owned();
    for results in all {
        let (row, ours, rival) = (results.row, results.ours(), results.rival());
        let beats_rival = |series: &&Series<'_>| {
            series.contender.role != Role::Ours
                && rival.is_some_and(|rival| series.median() < rival.median())
        };
        let faster = results.series.iter().filter(beats_rival);
        let others = rival.into_iter().chain(faster.min_by(Series::by_median));
        let trips = results.line_trips.clone();
        let cells = [
            row.title.clone(),
            row.unit.to_owned(),
            cell(ours),
            Vec::from_iter(others.map(cell)).join("<br>"),
            results.ratio().map(times).unwrap_or_default(),
            target(row),
            verdict(results).to_owned(),
            // A host can move the cores from one row to the next.
            if trips.is_empty() { String::new() } else { format!("{:.0} ns", median(trips)) },
        ];
        text += &format!("| {} |\n", cells.join(" | "));
    }
    text
}

fn host(mut line_trips: Vec<f64>) -> String {
    let subject = "A cache line's round trip between two cores";
    line_trips.sort_by(f64::total_cmp);
    let Some((&lowest, &highest)) = line_trips.first().zip(line_trips.last()) else {
        return format!("{subject} could not be measured.");
    };
    format!("{subject} took {:.0} ns ({lowest:.0}–{highest:.0}).", median(line_trips))
}

/// Puts `table` between the page's markers for `section`.
pub(crate) fn splice(page: &str, section: &str, table: &str) -> Result<String> {
    let (start, end) = (&format!("<!-- {section} -->"), &format!("<!-- /{section} -->"));
    let (before, rest) = page.split_once(start).with_context(|| format!("it has no `{start}`"))?;
    let (_, after) = rest.split_once(end).with_context(|| format!("it has no `{end}`"))?;
    Ok(format!("{before}{start}\n\n{table}\n{end}{after}"))
}

pub(crate) fn target(row: &Row) -> String {
    match row.target {
        Target::Lead(lead) => format!("{lead}×"),
        Target::LeadOver(peer, lead) => format!("{lead}× {peer}"),
        Target::NoWorse => format!("no worse ({LEVEL}×)"),
        Target::WorstNoWorse(peer) => format!("worst sample no worse than {peer}'s"),
        Target::AtMost(limit) => format!("at most {limit} {}", row.unit),
        Target::Growth(limit) => format!("grows at most {limit}×"),
    }
}

pub(crate) fn times(ratio: f64) -> String {
    if ratio.is_finite() { format!("{ratio:.2}×") } else { "no ratio".to_owned() }
}

fn verdict(results: &Results<'_>) -> &'static str {
    match results.is_met() {
        Some(true) => "met",
        Some(false) => "**missed**",
        None => "not compared",
    }
}

fn cell(series: &Series<'_>) -> String {
    let mut text = figure(series.median());
    if series.contender.name != OURS {
        text = format!("{}: {text}", series.contender.name);
    }
    match remarks(series).join("; ") {
        remarks if remarks.is_empty() => text,
        remarks => format!("{text} ({remarks})"),
    }
}

/// The spread from lowest to highest, and whatever else qualifies the median.
fn remarks(series: &Series<'_>) -> Vec<String> {
    let mut remarks = Vec::new();
    let mut finished = series.sorted();
    finished.retain(|value| value.is_finite());
    if let [lowest, .., highest] = finished[..] {
        remarks.push(format!("{}–{}", figure(lowest), figure(highest)));
    }
    for kind in [Sample::CutOff, Sample::Failed] {
        if let count @ 1.. = series.count(kind) {
            remarks.push(format!("{count} of {} {kind}", series.samples.len()));
        }
    }
    if let Role::Aside(reason) = series.contender.role {
        remarks.push(format!("not compared: {reason}"));
    }
    remarks
}

/// About three significant digits.
fn figure(value: f64) -> String {
    match value.abs() {
        0.0 => "0".to_owned(),
        f64::INFINITY => "none".to_owned(),
        100.0.. => format!("{value:.0}"),
        10.0.. => format!("{value:.1}"),
        0.1.. => format!("{value:.2}"),
        _ => format!("{value:.4}"),
    }
}
