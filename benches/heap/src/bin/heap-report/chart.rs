//! An SVG line chart, with a row of two panels for each workload.

use std::fmt::{Error, Write};

use crate::svg::{page, text, MARGIN, WIDTH};

const COLUMN: usize = (WIDTH - MARGIN) / 2;
const AXIS: usize = 36;
const PLOT: f64 = (COLUMN - AXIS - MARGIN) as f64;
const HEIGHT: usize = 120;

const STYLE: &str = "\
path { fill: none; stroke-width: 2; stroke-linejoin: round }
.grid { stroke: #8c959f; stroke-opacity: 0.35; stroke-width: 1 }
.static { stroke: #8c959f; stroke-dasharray: 2 3 } .naive { stroke: #d9730d; stroke-dasharray: 7 3 }
.tuned { stroke: #1f6feb }";

pub struct Line {
    /// Also its class in the style sheet.
    pub name: &'static str,
    pub points: Vec<f64>,
}

pub struct Panel {
    pub title: String,
    pub lines: Vec<Line>,
}

pub fn draw(rows: &[[Panel; 2]]) -> Result<String, Error> {
    let mut body = String::new();
    for (index, Line { name, .. }) in rows[0][0].lines.iter().enumerate() {
        let x = (MARGIN + 110 * index) as f64;
        writeln!(body, r#"<path class="{name}" d="M{x} 24h28"/>"#)?;
        text(&mut body, "", x + 34.0, 28, name)?;
    }
    let mut bottom = 32;
    for row in rows {
        bottom += 44 + HEIGHT;
        for (column, panel) in row.iter().enumerate() {
            draw_panel(&mut body, (MARGIN + COLUMN * column) as f64, bottom, panel)?;
        }
    }
    let notes = [
        "From left to right: steady work, a peak of 64 MiB, and steady work again, in a heap of 128 MiB.",
        "Page operations are commits and releases so far. Pages come from mmap, outside any enclave.",
    ];
    page("Resident memory and page operations, by heap policy", STYLE, body, bottom + 8, &notes)
}

fn draw_panel(svg: &mut String, left: f64, bottom: usize, panel: &Panel) -> Result<(), Error> {
    text(svg, "title", left, bottom - HEIGHT - 14, &panel.title)?;
    let left = left + AXIS as f64;
    let max = panel.lines.iter().flat_map(|line| &line.points).copied().fold(2.0, f64::max);
    let unit = 10f64.powf((max / 2.0).log10().floor());
    let half = (max / 2.0 / unit).ceil() * unit;
    for mark in 0..=2 {
        let y = bottom - mark * HEIGHT / 2;
        writeln!(svg, r#"<path class="grid" d="M{left} {y}h{PLOT}"/>"#)?;
        text(svg, "small end", left - 8.0, y + 4, &(half * mark as f64).to_string())?;
    }
    for Line { name, points } in &panel.lines {
        write!(svg, r#"<path class="{name}" d="M"#)?;
        for (index, point) in points.iter().enumerate().step_by(2) {
            let x = left + PLOT * index as f64 / points.len() as f64;
            write!(svg, " {x:.1},{:.1}", bottom as f64 - point / half / 2.0 * HEIGHT as f64)?;
        }
        writeln!(svg, r#""/>"#)?;
    }
    Ok(())
}
