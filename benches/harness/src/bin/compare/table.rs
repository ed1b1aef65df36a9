//! A group's results as text.

use std::io::{Result, Write};

use fastsgx_benches::{Bound, Contestant, Target};

use crate::rounds::Results;

pub fn write(out: &mut dyn Write, results: &Results) -> Result<()> {
    let group = results.group;
    let width = group.contestants.iter().map(|one| one.name.len() + 1).fold(20, usize::max);
    writeln!(out, "\n{}: {} ({} rounds)", group.name, group.operation, results.rounds)?;
    writeln!(
        out,
        "  {:<width$}{:>12}{:>25}{:>13}{:>9}",
        "contestant", "median ns", "quartiles", "transitions", "ratio"
    )?;
    for contestant in &group.contestants {
        writeln!(out, "  {:<width$}{}", contestant.name, row(results, contestant).trim_end())?;
        for slower in results.of(&contestant.name).skip(1) {
            writeln!(out, "  {:<width$}{:>12.1}  with {}", "", slower.median, slower.label)?;
        }
    }
    group.targets.iter().try_for_each(|target| writeln!(out, "  {}", verdict(results, target)))
}

fn row(results: &Results, contestant: &Contestant) -> String {
    let Some(best) = results.of(&contestant.name).next() else {
        return format!("skipped: {}", contestant.skipped.as_deref().unwrap_or_default());
    };
    let baseline = contestant.baseline.as_ref().unwrap_or(&results.group.contestants[0].name);
    let ratio = results
        .median(baseline)
        .map_or_else(String::new, |other| format!("{:.2}x {baseline}", best.median / other));
    let [low, high] = best.quartiles;
    let notes = [best.label, contestant.note.unwrap_or_default()];
    let notes: Vec<_> = notes.into_iter().filter(|note| !note.is_empty()).collect();
    let quartiles = format!("{low:.1}-{high:.1}");
    let transitions = best.transitions.map_or_else(|| "-".into(), |each| format!("{each:.3}"));
    format!(
        "{:>12.1}{quartiles:>25}{transitions:>13}    {ratio:<17} {}",
        best.median,
        notes.join("; ")
    )
}

fn verdict(results: &Results, Target { ours, bound, theirs }: &Target) -> String {
    let claim = match bound {
        Bound::AtMost(limit) => format!("{ours} takes at most {limit}x as long as {theirs}"),
        Bound::AsFast(limit) => format!("{ours} is at least {limit}x as fast as {theirs}"),
    };
    let times = results.median(ours).zip(results.median(theirs));
    match times.map(|(ours, theirs)| bound.judge(ours, theirs)) {
        Some((ratio, true)) => format!("met     {claim}: {ratio:.2}x"),
        Some((ratio, false)) => format!("MISSED  {claim}: {ratio:.2}x"),
        None => format!("skipped {claim}"),
    }
}
