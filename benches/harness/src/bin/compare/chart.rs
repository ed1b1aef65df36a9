//! A run as an SVG bar chart, with one panel and one scale for each group.

use std::fmt::{Error, Write};

use crate::rounds::Results;
use crate::svg::{page, text, MARGIN};

const ROW: usize = 20;
const BARS_START: f64 = 220.0;
const LONGEST_BAR: f64 = 400.0;

const STYLE: &str = ".ours { fill: #1f6feb } .other { fill: #8c959f }";

const OURS: [&str; 5] = ["fastsgx", "actor", "enclave_to_enclave", "copy_", "reference_"];

pub fn draw(heading: &str, all: &[Results]) -> Result<String, Error> {
    let mut body = String::new();
    let mut y = 4;
    for results in all {
        y += ROW + 8;
        let title = format!("{}: {}", results.group.name, results.group.operation);
        text(&mut body, "title", MARGIN as f64, y, &title)?;
        let slowest = results.best().map(|figure| figure.median).fold(0.0, f64::max);
        for figure in results.best() {
            y += ROW;
            let name = &figure.contestant.name;
            let class =
                if OURS.iter().any(|ours| name.starts_with(ours)) { "ours" } else { "other" };
            let (top, width) = (y - 12, (figure.median / slowest * LONGEST_BAR).max(1.0));
            text(&mut body, "end", BARS_START - 8.0, y, name)?;
            writeln!(
                body,
                r#"<rect class="{class}" x="{BARS_START}" y="{top}" width="{width:.1}" height="14"/>"#
            )?;
            text(
                &mut body,
                "value",
                BARS_START + width + 6.0,
                y,
                &format!("{:.1} ns", figure.median),
            )?;
        }
    }
    let notes = ["Median time an operation; shorter is better. Blue is fastsgx.", heading];
    page("fastsgx beside its baselines", STYLE, body, y, &notes)
}
