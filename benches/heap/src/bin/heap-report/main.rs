//! Prints each policy's stats after each workload, and draws a chart if a file is named.

mod chart;
#[path = "../../../../harness/src/bin/compare/svg.rs"]
mod svg;

use std::error::Error;
use std::{env, fs};

use bench_heap::{with_a_peak, Store, Trees, Workload};
use bench_heap::{LAZY_FREE, NAIVE, PREALLOCATE, STATIC, TOUCH, TOUCH_TUNED, TUNED};
use fastsgx_heap::Policy;

use chart::{Line, Panel};

const PAGE: usize = 4096;
const MIB: f64 = (1 << 20) as f64;

/// Each policy, and whether it is in the chart.
const POLICIES: [(&str, Policy, bool); 9] = [
    ("static", STATIC, true),
    ("naive", NAIVE, true),
    ("naive + pre-allocation", NAIVE.preallocate_bytes(PREALLOCATE), false),
    ("naive + batch", NAIVE.batch(true), false),
    ("naive + lazy free", NAIVE.lazy_free_bytes(LAZY_FREE), false),
    ("tuned", TUNED, true),
    ("touch", TOUCH, false),
    ("touch + 8 neighbours", TOUCH.neighbours(8), false),
    ("touch_tuned", TOUCH_TUNED, false),
];

fn main() -> Result<(), Box<dyn Error>> {
    let path = env::args().nth(1);
    if env::args().len() > 2 || path.as_ref().is_some_and(|path| !path.ends_with(".svg")) {
        return Err("usage: heap-report [FILE.svg]".into());
    }
    let panels = [report::<Trees>("Trees"), report::<Store>("Key-value")];
    if let Some(path) = path {
        let chart = chart::draw(&panels)?;
        fs::write(&path, chart).map_err(|error| format!("cannot write {path}: {error}"))?;
    }
    Ok(())
}

/// Prints a workload's table, and returns its two panels.
fn report<W: Workload>(workload: &str) -> [Panel; 2] {
    println!("\n| {workload} | Commits | Releases | Faults | Transitions | Unbatched | Resident at the peak, MiB | At the end |");
    println!("|---|---|---|---|---|---|---|---|");
    let (mut memory, mut operations) = (Vec::new(), Vec::new());
    for (name, policy, is_charted) in POLICIES {
        let (before, mut resident, mut made) = (resident_mib(), Vec::new(), Vec::new());
        let end = with_a_peak::<W>(policy, |now| {
            resident.push(resident_mib() - before);
            made.push((now.commits + now.releases) as f64 / 1e3);
        });
        println!(
            "| {name} | {} | {} | {} | {} | {} | {:.0} | {:.0} |",
            end.commits,
            end.releases,
            end.faults,
            end.transitions,
            end.unbatched_transitions,
            resident.iter().copied().fold(0.0, f64::max),
            resident.last().unwrap_or(&0.0),
        );
        if is_charted {
            memory.push(Line { name, points: resident });
            operations.push(Line { name, points: made });
        }
    }
    [
        Panel { title: format!("{workload}: resident MiB"), lines: memory },
        Panel { title: format!("{workload}: thousands of page operations"), lines: operations },
    ]
}

/// The whole process's, by the kernel's account and not the heap's.
fn resident_mib() -> f64 {
    let sizes = fs::read_to_string("/proc/self/statm").expect("Linux has /proc");
    let pages = sizes.split(' ').nth(1).and_then(|pages| pages.parse::<usize>().ok());
    (pages.expect("the second field counts resident pages") * PAGE) as f64 / MIB
}
