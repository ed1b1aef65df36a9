//! Where quotes come from.

use fastsgx_verify::Collateral;

use crate::Error;

/// A source of quotes. Each method may block.
pub trait Platform: Send + Sync + 'static {
    /// The `sgx_target_info_t` of the quoting enclave.
    fn target(&self) -> Result<[u8; 512], Error>;

    /// The quote for a report that was made for that target.
    fn quote(&self, report: &[u8; 432]) -> Result<Vec<u8>, Error>;

    /// The latest collateral for a model of platform, and the authority that certifies it.
    fn collateral(&self, fmspc: [u8; 6], authority: &str) -> Result<Collateral, Error>;
}
