//! Declaring an enclave.

use core::fmt;

use crate::backend::Program;

/// What the host needs to load a trusted crate. [`enclave!`](crate::enclave) defines one, named
/// `ENCLAVE`.
pub struct Image {
    pub(crate) name: &'static str,
    pub(crate) version: &'static str,
    /// The code and the manifest, which only the embedded back end links into the host.
    pub(crate) embedded: Option<(Program, &'static str)>,
}

impl Image {
    /// The name of the trusted crate's package.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The version of the trusted crate's package.
    pub fn version(&self) -> &'static str {
        self.version
    }
}

impl fmt::Debug for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Image").field(&self.name).finish()
    }
}

/// Makes this crate an enclave, by defining `pub static ENCLAVE: Image`. Use it once, at the root.
///
/// Each new worker runs `start`, a `fn(&mut Worker) -> fastsgx::Result<()>`, and ends when that
/// returns. A panic ends the whole enclave.
///
/// ```
/// fn idle(worker: &mut fastsgx::Worker) -> fastsgx::Result<()> {
///     loop {
///         worker.recv(fastsgx::Filter::ANY)?;
///     }
/// }
///
/// fastsgx::enclave! { start: idle }
/// ```
#[macro_export]
macro_rules! enclave {
    (start: $start:expr $(,)?) => {
        #[doc(hidden)]
        pub const __FASTSGX_PROGRAM: $crate::backend::Program =
            $crate::backend::Program { start: $start };

        /// This crate as an enclave, for the host to load.
        pub static ENCLAVE: $crate::Image = $crate::backend::image(
            ::core::env!("CARGO_PKG_NAME"),
            ::core::env!("CARGO_PKG_VERSION"),
            __FASTSGX_PROGRAM,
            ::core::include_str!(::core::concat!(
                ::core::env!("CARGO_MANIFEST_DIR"),
                "/Cargo.toml"
            )),
        );
    };
}
