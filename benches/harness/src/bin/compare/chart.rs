//! A run as an SVG bar chart, with one panel and one scale for each group.

use std::fmt::{Error, Write};

use crate::rounds::Results;

const WIDTH: usize = 720;
const ROW: usize = 20;
const MARGIN: usize = 16;
const BARS_START: f64 = 220.0;
const LONGEST_BAR: f64 = 400.0;

/// The chart brings its own background, because an image cannot know the colour of its page.
const STYLE: &str = "\
text { font: 13px system-ui, sans-serif; fill: #1f2328 }
.title { font-weight: 600 } .small { font-size: 11px } .name { text-anchor: end }
.page { fill: #fff } .ours { fill: #1f6feb } .other { fill: #8c959f }
@media (prefers-color-scheme: dark) { text { fill: #e6edf3 } .page { fill: #161b22 } }";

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
            text(&mut body, "name", BARS_START - 8.0, y, name)?;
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
    y += 8;
    for line in ["Median time an operation; shorter is better. Blue is fastsgx.", heading] {
        y += 16;
        text(&mut body, "small", MARGIN as f64, y, line)?;
    }
    let height = y + MARGIN;
    Ok(format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" role="img">
<title>fastsgx beside its baselines</title>
<style>{STYLE}</style>
<rect class="page" width="{WIDTH}" height="{height}" rx="6"/>
{body}</svg>
"#
    ))
}

fn text(svg: &mut String, class: &str, x: f64, y: usize, words: &str) -> Result<(), Error> {
    let words = words.replace('&', "&amp;").replace('<', "&lt;");
    writeln!(svg, r#"<text class="{class}" x="{x:.1}" y="{y}">{words}</text>"#)
}
