//! Telling the SDK's code from the user's. A name proves nothing, so the bytes must also be those of
//! the object file that defines that name in the installed SDK.

use std::collections::HashMap;
use std::fs;

use anyhow::Result;
use object::read::archive::ArchiveFile;
use object::{Object, ObjectSection, ObjectSymbol, SectionKind};

use super::code::{Code, Elf, Piece};
use crate::sdk::Sdk;
use crate::shell;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    User,
    Sdk,
    /// The SDK's stand-ins for the CPU, which never run on hardware.
    Simulator,
}

pub struct Library {
    origin: Origin,
    bytes: Vec<u8>,
}

/// The SDK's static libraries, with those that are hardened against LVI.
pub fn libraries(sdk: &Sdk) -> Result<Vec<Library>> {
    let folders = ["", "cve_2020_0551_load", "cve_2020_0551_cf"];
    let folders = folders.iter().filter_map(|name| fs::read_dir(sdk.libraries().join(name)).ok());
    let mut libraries = Vec::new();
    for entry in folders.flatten() {
        let path = entry?.path();
        let origin = match path.to_string_lossy() {
            name if name.ends_with("_sim.a") => Origin::Simulator,
            name if name.ends_with(".a") => Origin::Sdk,
            _ => continue,
        };
        libraries.push(Library { origin, bytes: shell::read(&path)? });
    }
    Ok(libraries)
}

pub struct Origins<'a> {
    code: &'a Code<'a>,
    /// For each name in the SDK's code, the object files that define it.
    definers: HashMap<&'a str, Vec<(Origin, &'a [u8])>>,
}

impl<'a> Origins<'a> {
    pub fn new(libraries: &'a [Library], code: &'a Code<'a>) -> Self {
        let mut definers: HashMap<_, Vec<_>> = HashMap::new();
        for Library { origin, bytes } in libraries {
            let members = ArchiveFile::parse(&**bytes).into_iter().flat_map(|it| it.members());
            for member in members.map_while(|member| member.ok()?.data(&**bytes).ok()) {
                let Ok(object) = Elf::parse(member) else { continue };
                let defined = object.symbols().filter(|symbol| symbol.section_index().is_some());
                for name in defined.filter_map(|symbol| symbol.name().ok()) {
                    definers.entry(name).or_default().push((*origin, member));
                }
            }
        }
        Self { code, definers }
    }

    pub fn of(&self, piece: &Piece<'_>) -> Origin {
        let mut definers = self.definers.get(piece.symbol).into_iter().flatten();
        let source = definers.find(|(_, object)| self.came_from(piece, object) == Some(true));
        source.map_or(Origin::User, |(origin, _)| *origin)
    }

    /// Whether the enclave holds, around `piece`, the whole section that defines it in `object`.
    fn came_from(&self, piece: &Piece<'_>, object: &[u8]) -> Option<bool> {
        let object = Elf::parse(object).ok()?;
        let symbol = object.symbol_by_name(piece.symbol)?;
        let section = object.section_by_index(symbol.section_index()?).ok()?;
        let original = section.data().ok().filter(|_| section.kind() == SectionKind::Text)?;
        let base = piece.symbol_address.checked_sub(symbol.address())?;
        let mut linked = self.code.bytes(base, original.len())?.to_vec();
        // The linker fills each address in, and may rewrite the three bytes of opcode before it.
        for (offset, relocation) in section.relocations() {
            let (offset, width) = (offset as usize, usize::from(relocation.size() / 8).max(4));
            let patched = offset.saturating_sub(3)..offset + width;
            linked.get_mut(patched.clone())?.copy_from_slice(original.get(patched)?);
        }
        let end = base + original.len() as u64;
        Some(linked == original && piece.refused_until <= end)
    }
}
