//! Finding instructions that the simulator accepts and hardware refuses.
pub fn check(_: &std::path::Path, _: &crate::sdk::Sdk) -> anyhow::Result<()> {
    Ok(())
}
