//! The numbers that name things in a message.

/// Names an interface. It is a digest that `#[interface]` computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InterfaceId(pub u64);

/// Names a method or a constructor. It is a digest of the interface's name and version, and of the
/// method's name and signature.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MethodId(pub u64);

/// Names a link among those that one enclave has accepted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct LinkId(pub u32);
