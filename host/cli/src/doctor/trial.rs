//! The last check: building, loading and calling a small enclave, as a user's program would.

use std::env;
use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;

use anyhow::{ensure, Context, Result};
use fastsgx::Filter;
use fastsgx_host::{Backend, Runtime};

use crate::build::Builder;
use crate::cargo_args::CargoArgs;
use crate::new::Source;
use crate::shell;
use crate::sign::Signer;

const TIMEOUT: Duration = Duration::from_secs(30);

pub fn run(backend: Backend) -> Result<()> {
    let project = tempfile::tempdir()?;
    let manifest = project.path().join("Cargo.toml");
    let tables = Source::of_this_tool()?.tables();
    shell::write(&manifest, format!("{}\n{tables}", include_str!("../../template/trial.toml")))?;
    shell::write(&project.path().join("src/lib.rs"), include_str!("../../template/trial.rs"))?;

    let mut words: Vec<OsString> =
        vec!["--quiet".into(), "--manifest-path".into(), manifest.into()];
    // A lasting target folder, so that only the first check compiles fastsgx.
    if let (None, Some(cache)) = (env::var_os("CARGO_TARGET_DIR"), dirs::cache_dir()) {
        words.extend(["--target-dir".into(), cache.join("fastsgx/doctor").into()]);
    }
    let args = CargoArgs::scan("build", &words);
    let builder = Builder::new(&args, backend)?;
    builder.build_all(&Signer::debug(&builder.project)?)?;
    call(&builder.image(builder.project.enclaves.first().context("none was built")?), backend)
}

fn call(image: &Path, backend: Backend) -> Result<()> {
    let runtime = Runtime::builder().backend(backend).shutdown_timeout(TIMEOUT).build()?;
    let enclave = runtime.load_path(image)?;
    enclave.new_worker()?;
    let mut me = runtime.worker()?;
    me.send(enclave.id(), 0, 41)?;
    let answer = me.recv_timeout(Filter::ANY, TIMEOUT);
    enclave.status()?;
    ensure!(answer?.word == 42, "its answer was wrong");
    Ok(enclave.unload()?)
}
