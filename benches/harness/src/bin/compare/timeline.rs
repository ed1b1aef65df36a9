//! The stepped load as an SVG line chart, with one panel for each measure and a line for each pass.

use std::fmt::{Error, Write};
use std::time::Duration;

use fastsgx_benches::load::{Sample, CLIENTS, SAMPLES_PER_STEP};

use crate::steps::Pass;
use crate::svg::{page, text, MARGIN, WIDTH};

const LEFT: f64 = 64.0;
const RIGHT: f64 = (WIDTH - 2 * MARGIN) as f64;
const STEP: f64 = (RIGHT - LEFT) / CLIENTS.len() as f64;
const PANEL: usize = 100;

/// Lines differ by their dashes too, so that those which overlap can be told apart.
const STYLE: &str = "\
path { fill: none; stroke-width: 1.6; stroke-linejoin: round }
.grid { stroke: #8c959f; stroke-opacity: 0.35; stroke-width: 1 }
.pass0 { stroke: #1f6feb; stroke-width: 3 } .pass1 { stroke: #d9730d; stroke-dasharray: 7 3 }
.pass2 { stroke: #2da44e } .pass3 { stroke: #bf4b8a; stroke-dasharray: 2 3 }";

type Measure = fn(&Sample) -> f64;

const PANELS: [(&str, Measure); 3] = [
    ("Thousands of calls a second", |sample| sample.throughput() / 1e3),
    ("CPUs busy, clients included", Sample::cpus),
    ("Workers", |sample| sample.workers as f64),
];

pub fn draw(heading: &str, passes: &[Pass], step: Duration) -> Result<String, Error> {
    let mut body = String::new();
    text(&mut body, "title", MARGIN as f64, 28, "Workers:")?;
    for (index, pass) in passes.iter().enumerate() {
        let x = 100.0 + 130.0 * index as f64;
        writeln!(body, r#"<path class="pass{index}" d="M{x} 24h28"/>"#)?;
        text(&mut body, "", x + 34.0, 28, &pass.name)?;
    }

    let mut y = 36;
    for (title, measure) in PANELS {
        text(&mut body, "title", MARGIN as f64, y + 24, title)?;
        y += 38 + PANEL;
        panel(&mut body, y, passes, measure)?;
    }

    for (index, clients) in CLIENTS.into_iter().enumerate() {
        let label = format!("{clients} client{}", if clients == 1 { "" } else { "s" });
        text(&mut body, "middle", LEFT + STEP * (index as f64 + 0.5), y + 32, &label)?;
    }
    for index in 0..=CLIENTS.len() {
        let label = format!("{:.1} s", step.as_secs_f64() * index as f64);
        text(&mut body, "small middle", LEFT + STEP * index as f64, y + 16, &label)?;
    }
    let notes = ["Each client is a thread that calls an actor of its own, without pause.", heading];
    page("Actors under a load that steps up and down", STYLE, body, y + 32, &notes)
}

fn panel(svg: &mut String, bottom: usize, passes: &[Pass], measure: Measure) -> Result<(), Error> {
    let samples = passes.iter().flat_map(|pass| pass.steps.iter().flatten());
    let top = round_up(samples.map(measure).fold(0.0, f64::max));
    for half in 0..=2 {
        let y = bottom - half * PANEL / 2;
        writeln!(svg, r#"<path class="grid" d="M{LEFT} {y}H{RIGHT}"/>"#)?;
        text(svg, "small end", LEFT - 8.0, y + 4, &(top * half as f64 / 2.0).to_string())?;
    }
    for index in 0..=CLIENTS.len() {
        let x = LEFT + STEP * index as f64;
        writeln!(svg, r#"<path class="grid" d="M{x:.1} {bottom}v-{PANEL}"/>"#)?;
    }
    for (index, pass) in passes.iter().enumerate() {
        write!(svg, r#"<path class="pass{index}" d="M"#)?;
        for (place, sample) in pass.steps.iter().flatten().enumerate() {
            let x = LEFT + STEP * (place as f64 + 0.5) / SAMPLES_PER_STEP as f64;
            write!(svg, " {x:.1},{:.1}", bottom as f64 - measure(sample) / top * PANEL as f64)?;
        }
        writeln!(svg, r#""/>"#)?;
    }
    Ok(())
}

/// The top of a scale that holds `max`: a round number whose half is a whole one.
fn round_up(max: f64) -> f64 {
    let half = (max / 2.0).max(1.0);
    let unit = 10f64.powf(half.log10().floor());
    2.0 * (half / unit).ceil() * unit
}
