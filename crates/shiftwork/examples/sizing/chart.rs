//! Draws threads and throughput over time, one above the other.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

// The page shows through, so each colour is a mid tone that reads on white and on black.
const INK: RGBColor = RGBColor(0x76, 0x7c, 0x85);
const ADAPTIVE: RGBColor = RGBColor(0x2f, 0x81, 0xf7);
const FIXED: RGBColor = RGBColor(0xd9, 0x73, 0x0d);

const WIDTH: u32 = 720;
const MARGIN: u32 = 14;
const LABELS: u32 = 68;

#[derive(Clone, Copy)]
pub(crate) struct Point {
    pub(crate) threads: f64,
    pub(crate) rate: f64,
}

/// The time for which the load is of one kind.
pub(crate) struct Phase {
    pub(crate) title: &'static str,
    /// Evenly spaced.
    pub(crate) adaptive: Vec<Point>,
    pub(crate) fixed: Point,
}

/// What one of the two charts shows.
struct Panel {
    title: &'static str,
    height_of: fn(Point) -> f64,
    label_of: fn(&f64) -> String,
    has_legend: bool,
}

/// Each phase lasts `seconds`.
pub(crate) fn draw(file: &Path, phases: &[Phase], seconds: f64) -> Result<()> {
    let mut svg = String::new();
    paint(&SVGBackend::with_string(&mut svg, (WIDTH, 520)).into_drawing_area(), phases, seconds)?;
    fs::write(file, svg).with_context(|| format!("cannot write {file:?}"))
}

fn font() -> TextStyle<'static> {
    ("sans-serif", 18).into_font().color(&INK)
}

fn paint(area: &DrawingArea<SVGBackend<'_>, Shift>, phases: &[Phase], seconds: f64) -> Result<()> {
    let step = (WIDTH - 2 * MARGIN - LABELS) / phases.len() as u32;
    let centred = font().pos(Pos::new(HPos::Center, VPos::Top));
    for (number, phase) in (0..).zip(phases) {
        let middle = MARGIN + LABELS + number * step + step / 2;
        area.draw_text(phase.title, &centred, (middle as i32, 8))?;
    }
    let threads = Panel {
        title: "Threads",
        height_of: |point| point.threads.log2(),
        label_of: |height| format!("{:.0}", height.exp2()),
        has_legend: true,
    };
    let rate = Panel {
        title: "Tasks a second",
        height_of: |point| point.rate,
        label_of: |height| format!("{height:.0}"),
        has_legend: false,
    };
    let (upper, lower) = area.margin(20, 0, 0, 0).split_vertically(225);
    threads.paint(&upper, phases, seconds)?;
    rate.paint(&lower, phases, seconds)?;
    Ok(area.present()?)
}

impl Panel {
    fn paint(
        &self,
        area: &DrawingArea<SVGBackend<'_>, Shift>,
        phases: &[Phase],
        seconds: f64,
    ) -> Result<()> {
        let (mut adaptive, mut fixed) = (Vec::new(), Vec::new());
        for (number, phase) in (0..).map(f64::from).zip(phases) {
            let time = |count| (number + count as f64 / phase.adaptive.len() as f64) * seconds;
            let points = phase.adaptive.iter().zip(1..);
            adaptive.extend(points.map(|(&point, count)| (time(count), (self.height_of)(point))));
            let ends = [0, phase.adaptive.len()];
            fixed.push(ends.map(|count| (time(count), (self.height_of)(phase.fixed))));
        }
        let top = adaptive.iter().chain(fixed.as_flattened()).map(|it| it.1).fold(1.0, f64::max);

        let mut chart = ChartBuilder::on(area)
            .margin(MARGIN)
            .x_label_area_size(if self.has_legend { 0 } else { 48 })
            .y_label_area_size(LABELS)
            .build_cartesian_2d(0.0..seconds * phases.len() as f64, 0.0..1.05 * top)?;
        chart
            .configure_mesh()
            .x_desc("Seconds")
            .x_label_formatter(&|time| format!("{}", *time as f32))
            .disable_x_mesh()
            .y_desc(self.title)
            .y_labels(6)
            .y_label_formatter(&self.label_of)
            .label_style(font())
            .axis_style(INK)
            .bold_line_style(INK.mix(0.25))
            .max_light_lines(0)
            .draw()?;
        let border = |[(start, _), _]: &[(f64, f64); 2]| {
            PathElement::new([(*start, 0.0), (*start, 1.05 * top)], INK.mix(0.5))
        };
        chart.draw_series(fixed.iter().skip(1).map(border))?;

        // Where the lines coincide, the wider one shows from under the other.
        let (wide, narrow) = (FIXED.stroke_width(6), ADAPTIVE.stroke_width(2));
        chart
            .draw_series(fixed.iter().map(|&ends| PathElement::new(ends, wide)))?
            .label("best fixed size")
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 22, y)], wide));
        chart
            .draw_series(LineSeries::new(adaptive, narrow))?
            .label("adaptive")
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 22, y)], narrow));
        if self.has_legend {
            let mut legend = chart.configure_series_labels();
            legend.position(SeriesLabelPosition::UpperLeft).label_font(font()).draw()?;
        }
        Ok(())
    }
}
