//! What the charts share: the page, and text.

use std::fmt::{Error, Write};

pub const WIDTH: usize = 720;
pub const MARGIN: usize = 16;

/// A chart brings its own background, because an image cannot know the colour of its page.
const STYLE: &str = "\
text { font-family: system-ui, sans-serif; font-size: 13px; fill: #1f2328 }
.title { font-weight: 600 } .small { font-size: 11px }
.end { text-anchor: end } .middle { text-anchor: middle } .page { fill: #fff }
@media (prefers-color-scheme: dark) { text { fill: #e6edf3 } .page { fill: #161b22 } }";

/// A whole file: `body`, which ends at `bottom`, and then `notes` in small print.
pub fn page(
    title: &str,
    style: &str,
    mut body: String,
    bottom: usize,
    notes: &[&str],
) -> Result<String, Error> {
    let mut y = bottom + 8;
    for note in notes {
        y += 16;
        text(&mut body, "small", MARGIN as f64, y, note)?;
    }
    let height = y + MARGIN;
    Ok(format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" role="img">
<title>{title}</title>
<style>{style}
{STYLE}</style>
<rect class="page" width="{WIDTH}" height="{height}" rx="6"/>
{body}</svg>
"#
    ))
}

pub fn text(svg: &mut String, class: &str, x: f64, y: usize, words: &str) -> Result<(), Error> {
    let words = words.replace('&', "&amp;").replace('<', "&lt;");
    writeln!(svg, r#"<text class="{class}" x="{x:.1}" y="{y}">{words}</text>"#)
}
