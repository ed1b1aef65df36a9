//! Runs the FastSGX paper's maps in one enclave and in two, and prints how fast they answer.

use std::io::{stdout, Write};
use std::process::ExitCode;

use fastsgx_host::Runtime;
use maps::{EnclaveMap, Layout, Result, Structure, Workload, GET_PERCENTS, VALUE_BYTES};

fn main() -> ExitCode {
    match run(&mut stdout()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("maps: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run(out: &mut impl Write) -> Result<()> {
    let runtime = Runtime::from_env()?;
    writeln!(out, "Back end: {}", runtime.backend())?;
    writeln!(out, "8-byte keys, {VALUE_BYTES}-byte values; puts are not awaited")?;

    for (layout, place) in [
        (Layout::OneEnclave, "one enclave"),
        (Layout::TwoEnclaves, "two enclaves, which talk in private"),
    ] {
        for (structure, name) in [(Structure::Hash, "Hash map"), (Structure::Tree, "Tree map")] {
            let size = layout.paper_size();
            writeln!(out, "\n{name} in {place}: {size} keys, {size} operations a row")?;
            writeln!(out, "  get/put   mean latency       throughput   transitions")?;

            let mut map = EnclaveMap::load(&runtime, structure, layout)?;
            let mut workload = Workload::fill(&mut map, size)?;
            for gets in GET_PERCENTS {
                let timing = workload.run(&mut map, size, gets)?;
                let ratio = format!("{gets}/{}", 100 - gets);
                let (latency, throughput) = (timing.latency().as_nanos(), timing.throughput());
                let each = timing.transitions_each();
                writeln!(
                    out,
                    "{ratio:>9} {latency:>11} ns {throughput:>11.0} op/s {each:>10.3}/op"
                )?;
            }
            map.unload()?;
        }
    }

    runtime.shutdown()?;
    writeln!(out, "\nEvery answer matched a plain map.")?;
    Ok(())
}
