//! Every variant of every contestant, under criterion.

use std::time::Duration;

use criterion::{Criterion, SamplingMode};

fn main() {
    let mut criterion = Criterion::default()
        .warm_up_time(Duration::from_millis(300))
        .measurement_time(Duration::from_secs(2))
        .configure_from_args();
    for group in fastsgx_benches::groups() {
        let mut benchmarks = criterion.benchmark_group(group.name);
        // Every sample starts threads, so none should be tiny.
        benchmarks.sampling_mode(SamplingMode::Flat);
        for contestant in &group.contestants {
            if let Some(reason) = &contestant.skipped {
                eprintln!("{}/{} is skipped: {reason}", group.name, contestant.name);
            }
            for variant in &contestant.variants {
                let name = format!("{}/{}", contestant.name, variant.label);
                // Set up on first use, so that a filtered run loads nothing else.
                let mut runner = None;
                benchmarks.bench_function(name.trim_end_matches('/'), |bencher| {
                    let runner = runner.get_or_insert_with(|| variant.set_up().expect("set-up"));
                    bencher
                        .iter_custom(|iterations| runner.run(iterations).expect("a run").elapsed);
                });
            }
        }
        benchmarks.finish();
    }
    criterion.final_summary();
}
