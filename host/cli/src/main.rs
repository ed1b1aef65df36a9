//! `cargo fastsgx`: builds, signs, audits and runs enclaves.

mod audit;
mod build;
mod cargo_args;
mod compile;
mod doctor;
mod heap;
mod key;
mod link;
mod lockfile;
mod new;
mod project;
mod sdk;
mod shell;
mod sign;
mod wrapper;

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{bail, Context, Result};
use clap::{Args, Parser, Subcommand};
use fastsgx_host::sgx::image::FOLDER_VARIABLE;
use fastsgx_host::Backend;

use crate::build::Builder;
use crate::cargo_args::CargoArgs;
use crate::sdk::Sdk;
use crate::sign::Signer;

/// `fastsgx-host` reads this as it is compiled. With `HW`, the program runs on hardware alone.
const BUILT_FOR: &str = "FASTSGX_BUILT_FOR";

/// Builds, signs, audits and runs fastsgx enclaves. SGX_MODE picks HW or SIM, and SGX_SDK names
/// Intel's SDK.
#[derive(Parser)]
#[command(name = "cargo-fastsgx", bin_name = "cargo fastsgx", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Make a project: a trusted crate with an actor, an app that calls it, and a test
    New {
        /// The project's folder, whose last part names its package
        name: PathBuf,
    },
    /// Compile, link, audit and sign the enclaves, then do `cargo build`
    Build(Wrapped),
    /// Build the enclaves, then do `cargo run`
    Run(Wrapped),
    /// Build the enclaves, then do `cargo test`
    Test(Wrapped),
    /// Build the enclaves, then do `cargo bench`
    Bench(Wrapped),
    /// Build the enclaves, and write the material for a key held elsewhere to sign
    Material(Passed),
    /// Finish signing an enclave, with a signature over its material
    Sign {
        /// The public half of the key, as PEM
        #[arg(long, value_name = "FILE")]
        public_key: PathBuf,
        /// The RSA PKCS #1 v1.5 signature over the material's SHA-256
        #[arg(long, value_name = "FILE")]
        signature: PathBuf,
        #[command(flatten)]
        passed: Passed,
    },
    /// Name each function of a linked enclave that holds an instruction which hardware refuses
    Audit {
        /// The linked or signed enclave
        image: PathBuf,
    },
    /// Check the CPU, the device, the SDK and the loader, and say how to mend each
    Doctor,
    /// Print fastsgx.edl, for an enclave that you build yourself
    Edl,
}

#[derive(Args)]
struct Wrapped {
    /// Sign for production, with this RSA-3072 key of exponent 3, and not with the debug key
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// Allow a release build for hardware to be a debug enclave, whose memory the host can read
    #[arg(long, conflicts_with = "key")]
    debug_enclave: bool,
    #[command(flatten)]
    passed: Passed,
}

#[derive(Args)]
struct Passed {
    /// Cargo's own arguments, such as --release and -p NAME
    #[arg(trailing_var_arg = true, allow_hyphen_values = true, value_name = "CARGO ARGUMENTS")]
    cargo: Vec<OsString>,
}

fn main() -> ExitCode {
    let result = if wrapper::is_requested() { wrapper::run() } else { run() };
    result.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

fn run() -> Result<ExitCode> {
    let mut words: Vec<OsString> = std::env::args_os().collect();
    // Cargo passes the name of the subcommand first.
    if words.get(1).is_some_and(|word| word == "fastsgx") {
        words.remove(1);
    }
    let for_program =
        words.split_off(words.iter().position(|word| word == "--").unwrap_or(words.len()));
    cargo_args::hoist(&mut words, &["--key", "--public-key", "--signature"]);
    if let Some(place) = words.iter().skip(2).position(|word| word == "--debug-enclave") {
        words[2..][..=place].rotate_right(1);
    }
    match Cli::parse_from(words).command {
        Command::New { name } => new::create(&name)?,
        Command::Build(wrapped) => wrap("build", wrapped, &for_program)?,
        Command::Run(wrapped) => wrap("run", wrapped, &for_program)?,
        Command::Test(wrapped) => wrap("test", wrapped, &for_program)?,
        Command::Bench(wrapped) => wrap("bench", wrapped, &for_program)?,
        Command::Material(passed) => sign_only(&passed, Signer::Material)?,
        Command::Sign { public_key, signature, passed } => {
            sign_only(&passed, Signer::detached(&public_key, &signature)?)?;
        }
        Command::Audit { image } => {
            audit::check(&image, &Sdk::find()?)?;
            shell::status(
                "Audited",
                format_args!("{}: nothing that hardware refuses", image.display()),
            );
        }
        Command::Doctor => return doctor::run(),
        Command::Edl => print!("{}", fastsgx_enclave::EDL),
    }
    Ok(ExitCode::SUCCESS)
}

/// Builds the enclaves, and then becomes `cargo VERB`.
fn wrap(verb: &str, wrapped: Wrapped, for_program: &[OsString]) -> Result<()> {
    let mut cargo = shell::cargo();
    cargo.arg(verb).args(&wrapped.passed.cargo).args(for_program).env_remove(BUILT_FOR);
    if Backend::from_env()? == Backend::Embedded && wrapped.key.is_none() {
        shell::status("Embedded", "SGX_MODE is unset, so no enclave is built; set it to SIM or HW");
    } else {
        let args = CargoArgs::scan(verb, &wrapped.passed.cargo);
        let builder = Builder::new(&args)?;
        let is_release = builder.backend == Backend::Hardware && args.profile != "debug";
        let signer = match &wrapped.key {
            Some(key) => Signer::production(key)?,
            None if is_release && !wrapped.debug_enclave => bail!(
                "a release for hardware needs a signing key; pass `--key FILE`, or \
                 `--debug-enclave` for an enclave whose memory the host can read"
            ),
            None => Signer::debug(&builder.project.root)?,
        };
        builder.build_all(&signer)?;
        cargo.env(FOLDER_VARIABLE, &builder.images);
        if builder.backend == Backend::Simulation {
            cargo.env("LD_LIBRARY_PATH", builder.sdk.simulator_path()?);
        } else {
            cargo.env(BUILT_FOR, "HW");
        }
    }
    Err(cargo.exec()).context("could not run cargo")
}

fn sign_only(passed: &Passed, signer: Signer) -> Result<()> {
    let args = CargoArgs::scan("build", &passed.cargo);
    let builder = Builder::new(&args)?;
    if matches!(signer, Signer::Detached { .. }) && builder.project.enclaves.len() != 1 {
        bail!("a signature is for one enclave; name its package with `-p`");
    }
    builder.build_all(&signer)
}
