//! Saved samples, one to a line. No field holds a comma, so none is quoted.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use crate::results::Results;
use crate::row::Row;

const HEADER: &str = "row,contender,unit,sample";
/// Stands in the place of a contender, on the lines that describe the host.
const CACHE_LINE: &str = "cache line";

pub(crate) fn save(file: &Path, all: &[Results<'_>]) -> Result<()> {
    let mut text = format!("{HEADER}\n");
    for Results { row, series, line_trips } in all {
        for trip in line_trips {
            text += &format!("{},{CACHE_LINE},ns,{trip}\n", row.name);
        }
        for series in series {
            for sample in &series.samples {
                text += &format!("{},{},{},{sample}\n", row.name, series.contender.name, row.unit);
            }
        }
    }
    fs::write(file, text).with_context(|| format!("cannot write {}", file.display()))
}

/// Takes each row whole from the last file that has it: a ratio holds only within one run.
pub(crate) fn load<'a>(files: &[PathBuf], rows: &'a [Row]) -> Result<Vec<Results<'a>>> {
    let mut latest = Vec::from_iter(rows.iter().map(|_| None));
    for file in files {
        let context = || format!("cannot read {}", file.display());
        let text = fs::read_to_string(file).with_context(context)?;
        for (latest, row) in latest.iter_mut().zip(rows) {
            *latest = parse(&text, row).with_context(context)?.or(latest.take());
        }
    }
    Ok(latest.into_iter().flatten().collect())
}

fn parse<'a>(text: &str, row: &'a Row) -> Result<Option<Results<'a>>> {
    let mut lines = text.lines();
    ensure!(lines.next() == Some(HEADER), "the first line is not `{HEADER}`");
    let mut results = Results::new(row);
    for line in lines {
        let [name, contender, unit, sample] = Vec::from_iter(line.split(','))[..] else {
            bail!("`{line}` does not have four fields");
        };
        if name == row.name && contender == CACHE_LINE {
            let trip = sample.parse().with_context(|| format!("`{line}` has no figure"))?;
            results.line_trips.push(trip);
        } else if name == row.name {
            ensure!(unit == row.unit, "`{line}` is not in {}", row.unit);
            let series = results.series.iter_mut().find(|each| each.contender.name == contender);
            let series = series.with_context(|| format!("`{line}` has an unknown contender"))?;
            series.samples.push(sample.parse().with_context(|| format!("`{line}` has no figure"))?);
        }
    }
    let has_ours = !results.ours().samples.is_empty();
    results.series.retain(|series| !series.samples.is_empty());
    Ok(has_ours.then_some(results))
}
