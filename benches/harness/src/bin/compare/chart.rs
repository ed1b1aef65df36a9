//! A run as an SVG bar chart, with one panel and one scale for each group.

use std::fmt::{Error, Write};

use crate::rounds::Results;
use crate::svg::{page, text, MARGIN};

const ROW: usize = 20;
const BARS_START: f64 = 220.0;
const MAX_BAR_WIDTH: f64 = 400.0;
/// A bar is cut short if it is this many times as long as the middle one of its group.
const OUTLIER: f64 = 12.0;

const STYLE: &str = ".ours { fill: #1f6feb } .other { fill: #8c959f }";

/// How the names of the contestants that are not fastsgx begin.
const BASELINES: &str =
    "aes_gcm cipher crossbeam floor flows_plain hotcalls memcached paper_queue rtrb sdk_ slice tokio";

pub fn draw(heading: &str, all: &[Results]) -> Result<String, Error> {
    let mut body = String::new();
    let mut y = 4;
    for results in all {
        y += ROW + 8;
        let title = format!("{}: {}", results.group.name, results.group.operation);
        text(&mut body, "title", MARGIN as f64, y, &title)?;
        let scale = scale(results);
        for figure in results.best() {
            y += ROW;
            let name = &figure.contestant.name;
            let is_baseline = BASELINES.split(' ').any(|start| name.starts_with(start));
            let class = if is_baseline { "other" } else { "ours" };
            let (top, width) =
                (y - 12, (figure.median / scale * MAX_BAR_WIDTH).clamp(1.0, MAX_BAR_WIDTH));
            text(&mut body, "end", BARS_START - 8.0, y, name)?;
            writeln!(
                body,
                r#"<rect class="{class}" x="{BARS_START}" y="{top}" width="{width:.1}" height="14"/>"#
            )?;
            if figure.median > scale {
                let x = BARS_START + MAX_BAR_WIDTH - 24.0;
                writeln!(body, r#"<path class="page" d="M{x} {}h5l-6 16h-5z"/>"#, top - 1)?;
            }
            text(&mut body, "value", BARS_START + width + 6.0, y, &time(figure.median))?;
        }
    }
    let notes = [
        "Median time an operation; shorter is better. Blue is fastsgx. A broken bar is cut short.",
        heading,
    ];
    page("fastsgx beside its baselines", STYLE, body, y, &notes)
}

/// The time that fills the width. A contestant that is far slower than most would flatten the others.
fn scale(results: &Results) -> f64 {
    let mut medians: Vec<_> = results.best().map(|figure| figure.median).collect();
    medians.sort_by(f64::total_cmp);
    let limit = medians.get(medians.len() / 2).map_or(0.0, |middle| middle * OUTLIER);
    medians.into_iter().rfind(|&median| median <= limit).map_or(limit, |slowest| slowest * 1.1)
}

fn time(nanoseconds: f64) -> String {
    format!("{nanoseconds:.*} ns", usize::from(nanoseconds < 100.0))
}
