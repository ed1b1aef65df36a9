//! Charts the claims of `fastsgx-suvm` about scale: the cost of a miss, and the bookkeeping.

#[path = "compare/heading.rs"]
mod heading;
#[allow(dead_code, reason = "only the medians are used here")]
#[path = "compare/rounds.rs"]
mod rounds;
#[path = "compare/svg.rs"]
mod svg;

use std::fmt::Write;
use std::time::Duration;

use bench_suvm::FootprintRef;
use fastsgx_benches::{groups, Result};
use fastsgx_host::Runtime;

use svg::{page, text, MARGIN};

const MIB: usize = 1 << 20;
const BARS_START: f64 = 260.0;
const MAX_BAR_WIDTH: f64 = 370.0;

/// A label, whether it is ours, a value, and the value in words.
type Bar = (&'static str, bool, f64, String);

fn main() -> Result<()> {
    let path = std::env::args().nth(1).ok_or("usage: suvm_chart FILE.svg")?;
    let heading = heading::describe()?;
    println!("{heading}");
    let (mut body, mut y) = (String::new(), 4);
    panel(&mut body, &mut y, "Bringing in a 4 KiB page", &misses()?)?;
    panel(
        &mut body,
        &mut y,
        "Bookkeeping in the enclave, as a share of the data",
        &bookkeeping()?,
    )?;
    let notes = [
        "Shorter is better. Bookkeeping is behind a full cache a fifth the size of the data.",
        &heading,
    ];
    let style = ".ours { fill: #1f6feb } .other { fill: #8c959f }";
    Ok(std::fs::write(path, page("Encrypted paging as the data grows", style, body, y, &notes)?)?)
}

fn misses() -> Result<Vec<Bar>> {
    let shown = [
        ("miss", "a miss, 80 MiB"),
        ("miss_10x", "a miss, 800 MiB"),
        ("cipher", "copy and decrypt only, 80 MiB"),
        ("cipher_10x", "copy and decrypt only, 800 MiB"),
    ];
    let mut group = groups().into_iter().find(|group| group.name == "suvm").ok_or("no group")?;
    group.contestants.retain(|one| shown.iter().any(|(name, _)| one.name == *name));
    let results = rounds::measure(&group, Duration::from_secs(8))?;
    let bar = |(name, label): (&str, _)| {
        let median = results.median(name).ok_or("it needs two CPUs")?;
        Ok((label, name.starts_with("miss"), median, format!("{median:.0} ns")))
    };
    shown.into_iter().map(bar).collect()
}

fn bookkeeping() -> Result<Vec<Bar>> {
    let runtime = Runtime::from_env()?;
    let footprint = FootprintRef::spawn(&runtime.load(&bench_suvm::ENCLAVE)?)?;
    let mut bars = vec![("the target", false, 1.0, "1%".into())];
    for (label, bytes, len) in [
        ("one allocation of 50 MiB", 50 * MIB, 50 * MIB),
        ("one allocation of 500 MiB", 500 * MIB, 500 * MIB),
        ("500 MiB in allocations of 1 KiB", 500 * MIB, 1024),
        // The worst cases: just too large for a slab, and just too large for a size of slot.
        ("500 MiB in allocations of 32,769 B", 500 * MIB, 32_769),
        ("250 MiB in allocations of 129 B", 250 * MIB, 129),
        ("100 MiB in allocations of 64 B", 100 * MIB, 64),
        ("50 MiB in allocations of 16 B", 50 * MIB, 16),
    ] {
        let percent = 100.0 * footprint.bookkeeping(bytes / len, len).wait()? as f64 / bytes as f64;
        bars.push((label, true, percent, format!("{percent:.2}%")));
    }
    Ok(bars)
}

fn panel(body: &mut String, y: &mut usize, title: &str, bars: &[Bar]) -> Result<()> {
    *y += 28;
    text(body, "title", MARGIN as f64, *y, title)?;
    println!("\n{title}");
    let scale = MAX_BAR_WIDTH / bars.iter().map(|bar| bar.2).fold(0.0, f64::max);
    for (label, ours, value, words) in bars {
        println!("  {label:<36}{words:>10}");
        *y += 20;
        let (class, top, width) = (if *ours { "ours" } else { "other" }, *y - 12, value * scale);
        text(body, "end", BARS_START - 8.0, *y, label)?;
        writeln!(
            body,
            r#"<rect class="{class}" x="{BARS_START}" y="{top}" width="{width:.1}" height="14"/>"#
        )?;
        text(body, "value", BARS_START + width + 6.0, *y, words)?;
    }
    Ok(())
}
