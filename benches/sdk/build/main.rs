//! Where `SGX_SDK` names an SDK, builds the baseline enclave and its host library, and sets
//! `cfg(sdk)`. Both are built for the simulator and for hardware, so `SGX_MODE` rebuilds nothing.

mod enclave;
mod host;
mod tools;

use std::env;

use tools::{Result, Tools};

/// What the names of the SDK's libraries, and of ours, end in for each mode.
const MODES: [&str; 2] = ["_sim", ""];

const SOURCES: [&str; 6] = [
    "c",
    enclave::QUICK_COPY,
    "../sdk-enclave",
    "../enclave/src/digest.rs",
    "../../examples/cache/core",
    "../../examples/maps/structures",
];

fn main() -> Result {
    println!("cargo::rustc-check-cfg=cfg(sdk)");
    println!("cargo::rerun-if-env-changed=SGX_SDK");
    let Some(tools) = Tools::find()? else { return Ok(()) };
    SOURCES.iter().for_each(|source| println!("cargo::rerun-if-changed={source}"));

    let edl = env::current_dir()?.join("../sdk-enclave/baseline.edl");
    tools.run(tools.intel("sgx_edger8r").arg(edl).arg("--search-path").arg(tools.include()))?;
    enclave::build(&tools)?;
    host::build(&tools)?;
    println!("cargo::rustc-cfg=sdk");
    Ok(())
}
