//! Standing between cargo and rustc, so that an enclave's code does not depend on where it is built.
//!
//! Cargo mixes a package's path into `-C metadata`, which goes into every symbol's name and so
//! decides the order of the code. Here that value is made from the package's identity instead, and
//! the package's folder is replaced in the file names that panic messages hold.
//!
//! It is also the one place where a single dependency can be given a flag.

use std::env;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};

const MARKER: &str = "FASTSGX_WRAPS_RUSTC";

/// Makes `cargo` call rustc through this program.
pub fn install(cargo: &mut Command) -> Result<()> {
    cargo
        .env(MARKER, "1")
        .env("RUSTC_WRAPPER", env::current_exe()?)
        .env("RUSTC_WORKSPACE_WRAPPER", "");
    Ok(())
}

pub fn is_requested() -> bool {
    env::var_os(MARKER).is_some()
}

pub fn run() -> Result<ExitCode> {
    let mut words = env::args_os().skip(1);
    let mut rustc = Command::new(words.next().context("no compiler was named")?);
    let mut words: Vec<OsString> = words.collect();
    // Build scripts and macros have no `--target`, and are not part of the enclave.
    if let (true, Ok(name)) =
        (words.iter().any(|word| word == "--target"), env::var("CARGO_PKG_NAME"))
    {
        let identity = format!("{name}-{}", env::var("CARGO_PKG_VERSION").unwrap_or_default());
        for word in &mut words {
            if word.as_encoded_bytes().starts_with(b"metadata=") {
                *word = format!("metadata={identity}").into();
            }
        }
        if let Some(option) = platform(&identity, &words) {
            words.extend(["--cfg", option, "-Aexplicit_builtin_cfgs_in_flags"].map(OsString::from));
        }
        // The user's lints are for the user's code, and not for the generated crate.
        if env::var_os("CARGO_PRIMARY_PACKAGE").is_some() {
            words.push("--cap-lints=allow".into());
        }
        for (variable, suffix) in [("CARGO_MANIFEST_DIR", ""), ("OUT_DIR", "/out")] {
            if let Some(folder) = env::var_os(variable) {
                let mut flag = OsString::from("--remap-path-prefix=");
                flag.extend([folder, format!("={identity}{suffix}").into()]);
                words.push(flag);
            }
        }
    }
    Err(rustc.args(words).exec()).context("could not run rustc")
}

/// A second platform for a crate to believe itself on, if its code for Linux cannot run in an enclave
/// and no feature or option of its own chooses other code.
fn platform(identity: &str, words: &[OsString]) -> Option<&'static str> {
    let depends_on =
        |name: &str| words.iter().any(|it| it.as_encoded_bytes().starts_with(name.as_bytes()));
    if identity.starts_with("getrandom-0.2.") {
        // There it calls the C function `getrandom`, which `link/random.c` defines, and nothing else.
        Some(r#"target_os="hurd""#)
    } else if depends_on("cpufeatures=") {
        // The macros of `cpufeatures` then go by the target features, and never run CPUID.
        Some(r#"target_env="sgx""#)
    } else {
        None
    }
}
