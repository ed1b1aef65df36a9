//! Disassembling a linked enclave into its functions, and what each refers to.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use object::read::elf::ElfFile64;
use object::{
    Architecture, LittleEndian, Object, ObjectSection, ObjectSymbol, SectionKind, SymbolKind,
};

use super::decode;
use super::refused::Refused;

pub type Elf<'a> = ElfFile64<'a, LittleEndian>;

const NO_ENCLAVE: &str =
    "is truncated, or is not an enclave; name a linked or signed one, such as NAME.signed.so";
const STRIPPED: &str = "has no symbols to name its functions by; audit it before stripping it";

/// What the symbols say that a piece is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Function,
    Data,
    /// It follows a label of no type, or the end of a function or of data.
    Unknown,
}

/// A function, or what lies between two. Together, the pieces cover all that is executable.
pub struct Piece<'a> {
    pub start: u64,
    pub end: u64,
    /// The last symbol at or before the start, and its address.
    pub symbol: &'a str,
    pub symbol_address: u64,
    pub kind: Kind,
    pub refused: BTreeSet<Refused>,
    /// Where the last of those ends.
    pub refused_until: u64,
    /// The addresses that it calls, jumps to or takes.
    pub targets: Vec<u64>,
}

impl<'a> Piece<'a> {
    /// A piece that is yet to be decoded.
    pub fn new((symbol, symbol_address): (&'a str, u64), range: Range<u64>, kind: Kind) -> Self {
        let (Range { start, end }, (refused, refused_until, targets)) = (range, Default::default());
        Self { start, end, symbol, symbol_address, kind, refused, refused_until, targets }
    }

    pub fn name(&self) -> String {
        let name = format!("`{:#}`", rustc_demangle::demangle(self.symbol));
        match self.start == self.symbol_address {
            true => name,
            false => format!("the code after {name}"),
        }
    }

    pub fn holds(&self, address: &u64) -> bool {
        (self.start..self.end).contains(address)
    }
}

pub struct Code<'a> {
    pub pieces: Vec<Piece<'a>>,
    /// Each executable section's address and contents.
    sections: Vec<(u64, &'a [u8])>,
    /// The addresses that are stored in data, apart from the linker's own table.
    stored: Vec<u64>,
}

impl<'a> Code<'a> {
    /// An error is the rest of a sentence about the file.
    pub fn read(bytes: &'a [u8]) -> Result<Self, &'static str> {
        let elf = Elf::parse(bytes).map_err(|_| NO_ENCLAVE)?;
        let is_enclave = elf.dynamic_symbols().any(|symbol| symbol.name() == Ok("enclave_entry"));
        if elf.architecture() != Architecture::X86_64 || !is_enclave {
            return Err(NO_ENCLAVE);
        }
        if !elf.symbols().any(|symbol| symbol.is_local() && symbol.kind() == SymbolKind::Text) {
            return Err(STRIPPED);
        }
        let relocations = elf.dynamic_relocations().into_iter().flatten();
        let pointers: BTreeMap<u64, u64> = relocations
            .map(|(address, relocation)| (address, relocation.addend() as u64))
            .collect();
        let got = elf.section_by_name(".got");
        let got = got.map_or(0..0, |got| got.address()..got.address() + got.size());
        let stored = pointers.iter().filter(|(address, _)| !got.contains(address));
        let stored = stored.map(|(_, &target)| target).collect();

        let mut code = Self { pieces: Vec::new(), sections: Vec::new(), stored };
        for section in elf.sections().filter(|section| section.kind() == SectionKind::Text) {
            let (base, bytes) = (section.address(), section.data().map_err(|_| NO_ENCLAVE)?);
            let end = base.checked_add(bytes.len() as u64).ok_or(NO_ENCLAVE)?;
            code.sections.push((base, bytes));
            code.pieces.extend(divide(&elf, section.name().unwrap_or_default(), base, end));
        }
        code.pieces.sort_by_key(|piece| piece.start);
        let bytes = |piece: &Piece<'_>| code.bytes(piece.start, (piece.end - piece.start) as usize);
        let contents: Vec<_> =
            code.pieces.iter().map(bytes).collect::<Option<_>>().ok_or(NO_ENCLAVE)?;
        decode::decode(&mut code.pieces, &contents, &pointers, &code.stored);
        Ok(code)
    }

    pub fn bytes(&self, address: u64, len: usize) -> Option<&'a [u8]> {
        self.sections
            .iter()
            .find_map(|(base, bytes)| bytes.get(address.checked_sub(*base)? as usize..)?.get(..len))
    }

    /// The pieces that call `callee`, jump into it or take its address.
    pub fn users_of<'s>(&'s self, callee: &'s Piece<'_>) -> impl Iterator<Item = &'s Piece<'a>> {
        self.pieces.iter().filter(|piece| piece.targets.iter().any(|target| callee.holds(target)))
    }

    pub fn is_in_a_table(&self, piece: &Piece<'_>) -> bool {
        self.stored.iter().any(|target| piece.holds(target))
    }
}

/// Cuts a section at each symbol, except at the labels within a function.
fn divide<'a>(elf: &Elf<'a>, section: &'a str, base: u64, end: u64) -> Vec<Piece<'a>> {
    let mut symbols: Vec<_> = elf
        .symbols()
        .filter(|symbol| (base..end).contains(&symbol.address()))
        .filter(|symbol| symbol.section_index().is_some() && symbol.kind() != SymbolKind::Tls)
        .filter(|symbol| symbol.name().is_ok_and(|name| !name.is_empty()))
        .collect();
    // Of several at one address, the one that says most comes first.
    symbols.sort_by_key(|it| (it.address(), it.size() == 0, it.kind() != SymbolKind::Text));
    symbols.dedup_by_key(|symbol| symbol.address());

    let mut pieces = Vec::new();
    let mut add = |symbol, start, end, kind| {
        pieces.extend((start < end).then(|| Piece::new(symbol, start..end, kind)));
    };
    // Assembly often gives no size, and such a function or table runs up to the next symbol.
    let (mut last, mut covered, mut rest) = ((section, base), base, Kind::Unknown);
    for symbol in symbols {
        let start = symbol.address();
        if start < covered {
            continue;
        }
        add(last, covered, start, rest);
        last = (symbol.name().unwrap_or_default(), start);
        covered = start.saturating_add(symbol.size()).min(end);
        let kind = if symbol.kind() == SymbolKind::Data { Kind::Data } else { Kind::Function };
        add(last, start, covered, kind);
        let is_typed = matches!(symbol.kind(), SymbolKind::Text | SymbolKind::Data);
        rest = if symbol.size() == 0 && is_typed { kind } else { Kind::Unknown };
    }
    add(last, covered, end, rest);
    pieces
}
