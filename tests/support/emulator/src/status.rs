//! The values of `sgx_status_t` that the loader itself returns. An enclave returns others.

pub type Status = u32;

pub const SUCCESS: Status = 0;
pub const UNEXPECTED: Status = 0x0001;
pub const INVALID_PARAMETER: Status = 0x0002;
pub const OUT_OF_MEMORY: Status = 0x0003;
pub const ENCLAVE_LOST: Status = 0x0004;
pub const FEATURE_NOT_SUPPORTED: Status = 0x0008;
pub const INVALID_FUNCTION: Status = 0x1001;
pub const OUT_OF_TCS: Status = 0x1003;
pub const INVALID_ENCLAVE: Status = 0x2001;
pub const INVALID_ENCLAVE_ID: Status = 0x2002;
pub const INVALID_SIGNATURE: Status = 0x2003;
pub const NDEBUG_ENCLAVE: Status = 0x2004;
pub const NO_DEVICE: Status = 0x2006;
pub const INVALID_METADATA: Status = 0x2009;
pub const MODE_INCOMPATIBLE: Status = 0x200e;
pub const ENCLAVE_FILE_ACCESS: Status = 0x200f;
pub const INVALID_MISC: Status = 0x2010;
pub const INVALID_ATTRIBUTE: Status = 0x3002;
