//! The record of who an enclave is, which lies beside its image as JSON.

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use fastsgx_host::sgx::image::{self, ImageFile};
use serde::Serialize;

use crate::shell;

/// Fields may be added within a format. Any other change needs a new number, and a new sample in
/// the tests.
const FORMAT: u32 = 1;

#[derive(Serialize)]
pub struct Identity {
    format: u32,
    name: String,
    version: String,
    mode: &'static str,
    mrenclave: String,
    mrsigner: String,
    product_id: u16,
    security_version: u16,
    debug: bool,
}

impl Identity {
    /// It is read from the image itself, so the two cannot disagree.
    pub fn of(ImageFile { label, signature, .. }: &ImageFile) -> Self {
        Self {
            format: FORMAT,
            name: label.name.clone(),
            version: label.version.clone(),
            mode: image::mode_name(label.backend),
            mrenclave: hex::encode(signature.mrenclave()),
            mrsigner: hex::encode(signature.mrsigner()),
            product_id: signature.product_id(),
            security_version: signature.security_version(),
            debug: !signature.is_production(),
        }
    }

    pub fn write_beside(&self, image: &Path) -> Result<()> {
        let json = serde_json::to_string_pretty(self)? + "\n";
        shell::write(&beside(image, "identity.json"), json).map(drop)
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = if self.debug { "with the debug key" } else { "for production" };
        write!(f, "{kind}, MRENCLAVE {}, MRSIGNER {}", self.mrenclave, self.mrsigner)
    }
}

/// The file `NAME.extension` beside the image `NAME.signed.so`.
pub fn beside(image: &Path, extension: &str) -> PathBuf {
    image.with_extension("").with_extension(extension)
}
