//! The chart of ratios: a bar for each row that has a peer to beat, on a logarithmic axis.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use crate::results::Results;
use crate::row::Target;
use crate::table;

// The page shows through, so each colour is a mid tone that reads on white and on black.
const INK: RGBColor = RGBColor(0x76, 0x7c, 0x85);
const MET: RGBColor = RGBColor(0x2f, 0x81, 0xf7);
const MISSED: RGBColor = RGBColor(0xd9, 0x73, 0x0d);

const WIDTH: i32 = 900;
const LINE: i32 = 22;
const TOP: i32 = 76;
const AXIS_LEFT: i32 = 370;
const AXIS_RIGHT: i32 = 690;

struct Bar<'a> {
    title: &'a str,
    rival: &'a str,
    ratio: f64,
    target: f64,
    is_met: bool,
}

pub(crate) fn draw(file: &Path, all: &[&Results<'_>]) -> Result<()> {
    let bars = Vec::from_iter(all.iter().copied().filter_map(bar));
    ensure!(!bars.is_empty(), "no row has a ratio to draw");
    let mut svg = String::new();
    let size = (WIDTH as u32, (TOP + LINE * bars.len() as i32 + 8) as u32);
    paint(&SVGBackend::with_string(&mut svg, size).into_drawing_area(), &bars)?;
    fs::write(file, svg).with_context(|| format!("cannot write {}", file.display()))
}

fn bar<'a>(results: &Results<'a>) -> Option<Bar<'a>> {
    let target = match results.row.target {
        Target::Lead(lead) | Target::LeadOver(_, lead) => lead,
        Target::NoWorse | Target::WorstNoWorse(_) => 1.0,
        Target::AtMost(_) | Target::Growth(_) => return None,
    };
    Some(Bar {
        title: &results.row.title,
        rival: &results.rival()?.contender.name,
        ratio: results.ratio().filter(|ratio| ratio.is_normal())?,
        target,
        is_met: results.is_met()?,
    })
}

fn paint(area: &DrawingArea<SVGBackend<'_>, Shift>, bars: &[Bar<'_>]) -> Result<()> {
    let text = |text: &str, at, side| {
        let style = ("sans-serif", 16).into_font().color(&INK).pos(Pos::new(side, VPos::Center));
        area.draw_text(text, &style, at)
    };
    let block =
        |from, to, colour: RGBAColor| area.draw(&Rectangle::new([from, to], colour.filled()));
    let target_mark = |x, y| block((x - 1, y - 10), (x + 2, y + 10), INK.into());

    text("How many times as fast as the peer named: right of 1× is better", (8, 14), HPos::Left)?;
    for (x, colour, meaning) in [(8, MET, "target met"), (118, MISSED, "target missed")] {
        block((x, 32), (x + 14, 44), colour.into())?;
        text(meaning, (x + 20, 38), HPos::Left)?;
    }
    target_mark(252, 38)?;
    text("target", (262, 38), HPos::Left)?;

    let powers = || bars.iter().flat_map(|bar| [bar.ratio.log2(), bar.target.log2()]);
    let (low, high) = (powers().fold(0.0, f64::min).floor(), powers().fold(1.0, f64::max).ceil());
    let x = |ratio: f64| {
        AXIS_LEFT + (f64::from(AXIS_RIGHT - AXIS_LEFT) * (ratio.log2() - low) / (high - low)) as i32
    };
    let bottom = TOP + LINE * bars.len() as i32;
    for power in low as i32..=high as i32 {
        let ratio = 2_f64.powi(power);
        let shade = INK.mix(if power == 0 { 1.0 } else { 0.3 });
        block((x(ratio), TOP), (x(ratio) + 1, bottom), shade)?;
        let label = if power < 0 { format!("1/{}", ratio.recip()) } else { format!("{ratio}×") };
        text(&label, (x(ratio), TOP - 12), HPos::Center)?;
    }

    for (bar, line) in bars.iter().zip(0..) {
        let y = TOP + LINE * line + LINE / 2;
        let (left, right) = (x(bar.ratio.min(1.0)), x(bar.ratio.max(1.0)));
        block((left, y - 6), (right + 1, y + 6), if bar.is_met { MET } else { MISSED }.into())?;
        target_mark(x(bar.target), y)?;
        text(&bar.title.replace('`', ""), (AXIS_LEFT - 12, y), HPos::Right)?;
        text(&table::times(bar.ratio), (AXIS_RIGHT + 56, y), HPos::Right)?;
        text(bar.rival, (AXIS_RIGHT + 62, y), HPos::Left)?;
    }
    Ok(area.present()?)
}
