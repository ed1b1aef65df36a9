//! One step of a shape.

use core::ops::Range;

/// What a `Deserialize` asks for. The numbers go into digests, so add new kinds at the end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::wire) enum Kind {
    /// It could not be learned. A value that has such a part is sent in the self-describing form.
    #[default]
    Unknown,
    /// As `Unknown`, because the type looks at the data to decide, as an untagged enum does.
    Any,
    Bool,
    U8,
    U16,
    U32,
    U64,
    U128,
    I8,
    I16,
    I32,
    I64,
    I128,
    F32,
    F64,
    Char,
    Str,
    Bytes,
    /// A `Vec<u8>`.
    ByteVec,
    Unit,
    Option,
    Newtype,
    Seq,
    /// Its two parts are the key and the value.
    Map,
    Tuple,
    Struct,
    /// Each part is a variant, of the kind `Unit`, `Newtype`, `Tuple` or `Struct`.
    Enum,
}

#[derive(Clone, Copy, Debug, Default)]
pub(in crate::wire) struct Node {
    pub(in crate::wire) kind: Kind,
    /// Its name as a field or a variant.
    pub(in crate::wire) label: &'static str,
    /// The name of its type.
    pub(super) name: &'static str,
    pub(super) first_part: u32,
    pub(in crate::wire) part_count: u32,
    /// Whether it is a tuple whose parts are all `u8`.
    pub(in crate::wire) holds_only_bytes: bool,
}

impl Node {
    /// The indices of its parts in the shape.
    #[inline(always)]
    pub(super) fn parts(&self) -> Range<usize> {
        self.first_part as usize..self.first_part as usize + self.part_count as usize
    }
}
