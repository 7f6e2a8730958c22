//! Draws `on_time` against load, with a line for each policy.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use plotters::prelude::*;

// The page shows through, so each colour is a mid tone that reads on white and on black.
const INK: RGBColor = RGBColor(0x76, 0x7c, 0x85);

/// Colours and widths. Where lines coincide, the wider ones show from under the later ones.
const PENS: [(RGBColor, u32); 3] = [
    (RGBColor(0xd9, 0x73, 0x0d), 8),
    (RGBColor(0x8a, 0x91, 0x9a), 4),
    (RGBColor(0x2f, 0x81, 0xf7), 2),
];

pub(crate) fn draw(file: &Path, curves: &[(&str, Vec<(f64, f64)>)]) -> Result<()> {
    let mut svg = String::new();
    paint(SVGBackend::with_string(&mut svg, (720, 400)), curves)?;
    fs::write(file, svg).with_context(|| format!("cannot write {file:?}"))
}

fn paint(backend: SVGBackend<'_>, curves: &[(&str, Vec<(f64, f64)>)]) -> Result<()> {
    let area = backend.into_drawing_area();
    let font = ("sans-serif", 18).into_font().color(&INK);
    let mut chart = ChartBuilder::on(&area)
        .margin(14)
        .x_label_area_size(48)
        .y_label_area_size(64)
        .build_cartesian_2d(0.0..4.1, 0.0..1.05)?;
    chart
        .configure_mesh()
        .x_desc("Offered load, in multiples of capacity")
        .y_desc("Finished in time, as a share of capacity")
        .y_labels(6)
        .label_style(font.clone())
        .axis_style(INK)
        .bold_line_style(INK.mix(0.25))
        .max_light_lines(0)
        .draw()?;

    for ((name, points), (colour, width)) in curves.iter().zip(PENS) {
        let pen = colour.filled().stroke_width(width);
        chart
            .draw_series(LineSeries::new(points.iter().copied(), pen).point_size(width / 2 + 3))?
            .label(*name)
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 22, y)], pen));
    }
    chart
        .configure_series_labels()
        .position(SeriesLabelPosition::MiddleRight)
        .label_font(font)
        .draw()?;
    Ok(area.present()?)
}
