//! Checking a machine.
pub fn run() -> anyhow::Result<std::process::ExitCode> {
    anyhow::bail!("x")
}
