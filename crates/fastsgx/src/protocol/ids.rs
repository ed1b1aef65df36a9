//! The numbers that name things in a message.

use crate::digest::Digest;

/// Names an interface. It is a digest of the trait's path, such as `vault::Store`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InterfaceId(pub u64);

impl InterfaceId {
    /// The id of the trait with this path.
    pub const fn new(path: &str) -> Self {
        Self(Digest::of(path).0)
    }
}

/// Names a method or a constructor.
///
/// The high half is a digest of the interface's path and version, and of the method's name and signature.
/// The low half is one of what the signature does not show: the names of the arguments, if there are
/// several, and the shapes of the types.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MethodId(pub u64);

impl MethodId {
    const LOW_HALF: u64 = u32::MAX as u64;

    /// The id without the shapes, which are known only at run time.
    pub const fn new(path: &str, signature: &str, argument_names: &str) -> Self {
        let high = Digest::of(path).text(signature);
        Self(high.0 & !Self::LOW_HALF | high.text(argument_names).0 & Self::LOW_HALF)
    }

    #[inline(always)]
    pub(crate) const fn with_shapes(self, digest: u32) -> Self {
        Self(self.0 ^ digest as u64)
    }

    /// Whether the two differ at most in their low halves.
    #[inline(always)]
    pub const fn has_signature_of(self, other: Self) -> bool {
        self.0 ^ other.0 <= Self::LOW_HALF
    }
}

/// Names a link in a message. An attested link and a session are numbered by the enclave that accepts them, and a
/// handle's link by its caller.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct LinkId(pub u32);

impl LinkId {
    const BY_DEFAULT: u32 = 1 << 31;

    /// The id of a session or of a handle's link, from the low bits of its number.
    pub(crate) fn by_default(number: u64) -> Self {
        Self(number as u32 | Self::BY_DEFAULT)
    }

    /// The id of the attested link after this one.
    #[cfg(feature = "attest")]
    pub(crate) fn next(self) -> Self {
        Self(self.0.wrapping_add(1) & !Self::BY_DEFAULT)
    }

    #[inline(always)]
    pub(crate) fn is_attested(self) -> bool {
        self.0 & Self::BY_DEFAULT == 0
    }
}

/// Tells a handle and its clones from the other handles of their side, so that the failure of a tell
/// reaches the handle that sent it. The numbers come round again after 65,536 handles.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct HandleNumber(pub(crate) u16);
