//! The SDK, and running programs in the output folder.

use std::env;
use std::path::{self, PathBuf};
use std::process::Command;

pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

pub struct Tools {
    sdk: PathBuf,
    pub out: PathBuf,
}

impl Tools {
    /// Nothing, unless `SGX_SDK` names an SDK with switchless calls.
    pub fn find() -> Result<Option<Self>> {
        let Some(sdk) = env::var_os("SGX_SDK").filter(|sdk| !sdk.is_empty()) else {
            return Ok(None);
        };
        let out = env::var_os("OUT_DIR").ok_or("cargo set no OUT_DIR")?.into();
        let tools = Self { sdk: path::absolute(sdk)?, out };
        let switchless = tools.libraries().join("libsgx_uswitchless.a");
        println!("cargo::rerun-if-changed={}", switchless.display());
        Ok(switchless.exists().then_some(tools))
    }

    pub fn include(&self) -> PathBuf {
        self.sdk.join("include")
    }

    pub fn libraries(&self) -> PathBuf {
        self.sdk.join("lib64")
    }

    pub fn intel(&self, program: &str) -> Command {
        Command::new(self.sdk.join("bin/x64").join(program))
    }

    /// An optimising C compiler that finds the SDK's headers and libraries, and generated headers.
    pub fn cc(&self) -> Command {
        let mut cc = Command::new("cc");
        cc.args(["-O2", "-I.", "-I"]).arg(self.include()).arg("-L").arg(self.libraries());
        cc
    }

    /// Shows the program's output only if it fails.
    pub fn run(&self, command: &mut Command) -> Result {
        let output = command.current_dir(&self.out).output();
        let output = output.map_err(|error| format!("cannot start {command:?}: {error}"))?;
        if output.status.success() {
            return Ok(());
        }
        eprintln!("{}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
        Err(format!("{command:?} failed ({})", output.status).into())
    }
}
