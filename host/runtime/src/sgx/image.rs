//! Finding and checking a signed image, so that each mistake gets its own words and not a status.
//!
//! `cargo fastsgx` writes what this reads: a [`Label`] in the file, and its [`Inputs`] beside it.

mod signature;

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use fastsgx::Image;
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSection};

pub use self::signature::Signature;
use crate::backend::BUILT_FOR_HARDWARE;
use crate::{Backend, Error, ImageProblem, Result};

/// The variable that names the folder of the images.
pub const FOLDER_VARIABLE: &str = "FASTSGX_ENCLAVES";
/// That folder's name, beside a program.
pub const FOLDER: &str = "enclaves";

/// Text that a program holds only if it loads images, and was built to do so on hardware alone.
pub const HARDWARE_ONLY_MARK: &str = "fastsgx: this program runs enclaves on hardware alone";
/// Chosen while compiling, so that no other program holds the mark even without optimization.
const OWN_MARK: &str = if BUILT_FOR_HARDWARE { HARDWARE_ONLY_MARK } else { "" };

/// Where the image of package `name` lies within the folder.
pub fn file_name(name: &str, backend: Backend) -> PathBuf {
    Path::new(mode_name(backend)).join(format!("{name}.signed.so"))
}

/// The short name of an SGX back end.
pub fn mode_name(backend: Backend) -> &'static str {
    match backend {
        Backend::Hardware => "hw",
        _ => "sim",
    }
}

/// What an image says of itself, as lines of text in a section that is not measured.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Label {
    /// The back end that it was linked for.
    pub backend: Backend,
    /// How many workers it has room for.
    pub thread_slots: usize,
    /// Its package's name.
    pub name: String,
    /// Its package's version.
    pub version: String,
}

impl Label {
    /// The section's name.
    pub const SECTION: &'static str = ".fastsgx";

    /// The section's contents, with room for [`add_checksum`]. Later versions may add lines.
    pub fn to_text(&self) -> String {
        let Self { backend, thread_slots, name, version } = self;
        format!("{}\n{thread_slots}\n{name}\n{version}\n{NO_CHECKSUM}\n", mode_name(*backend))
    }

    fn parse(section: &str) -> Option<Self> {
        let mut lines = section.lines();
        Some(Self {
            backend: lines.next()?.parse().ok().filter(|&backend| backend != Backend::Embedded)?,
            thread_slots: lines.next()?.parse().ok()?,
            name: lines.next()?.into(),
            version: lines.next()?.into(),
        })
    }
}

/// The label's line for the checksum, until that is known.
const NO_CHECKSUM: &str = "????????????????";

/// Completes the label of an enclave that has just been linked. Returns `None` if it has none.
///
/// The simulator never compares an image with its signature, so without this it would run a corrupt
/// one. The checksum catches accidents only; on hardware the CPU checks the signature.
pub fn add_checksum(enclave: &mut [u8]) -> Option<()> {
    let elf = ElfFile64::<LittleEndian>::parse(&*enclave).ok()?;
    let (start, len) = elf.section_by_name(Label::SECTION)?.file_range()?;
    let sum = checksum(&elf)?;
    let label = enclave.get_mut(start as usize..)?.get_mut(..len as usize)?;
    let start = label.windows(sum.len()).rposition(|line| line == NO_CHECKSUM.as_bytes())?;
    label[start..][..sum.len()].copy_from_slice(sum.as_bytes());
    Some(())
}

/// FNV-1a over the sections that are loaded, which neither signing nor stripping changes.
fn checksum(elf: &ElfFile64<'_, LittleEndian>) -> Option<String> {
    let mut sum = 0xcbf2_9ce4_8422_2325_u64;
    for section in elf.sections().filter(|section| section.address() != 0) {
        for &byte in section.data().ok()? {
            sum = (sum ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
        }
    }
    Some(format!("{sum:016x}"))
}

/// The source files that an image was built from, each with its time of change. The list stays on
/// the machine that built the image; without it, nothing is checked.
pub struct Inputs;

impl Inputs {
    /// Where the list for `image` lies.
    pub fn path(image: &Path) -> PathBuf {
        image.with_extension("inputs")
    }

    /// The list for `files`, as they are now.
    pub fn to_text(files: &[PathBuf]) -> String {
        let line = |file: &PathBuf| Some(format!("{} {}\n", stamp(file)?, file.to_str()?));
        files.iter().filter_map(line).collect()
    }

    /// Every listed file of `image` that is not as it was, gone ones included.
    pub fn changed(image: &Path) -> Vec<PathBuf> {
        let list = fs::read_to_string(Self::path(image)).unwrap_or_default();
        let entries = list.lines().filter_map(|line| line.split_once(' '));
        let differs = |(then, file): &(&str, &str)| stamp(Path::new(file)).as_deref() != Some(then);
        entries.filter(differs).map(|(_, file)| file.into()).collect()
    }
}

fn stamp(file: &Path) -> Option<String> {
    let changed = fs::metadata(file).ok()?.modified().ok()?;
    Some(changed.duration_since(UNIX_EPOCH).ok()?.as_nanos().to_string())
}

/// The folders in which this program's images may lie.
fn folders() -> Vec<PathBuf> {
    let named = std::env::var_os(FOLDER_VARIABLE).filter(|set| !set.is_empty());
    named.map_or_else(folders_beside_program, |folder| vec![folder.into()])
}

fn folders_beside_program() -> Vec<PathBuf> {
    let program = std::env::current_exe().unwrap_or_default();
    let beside = program.parent().unwrap_or(Path::new("."));
    // Cargo keeps tests, benchmarks and examples one folder further down.
    let nested = beside.ends_with("deps") || beside.ends_with("examples");
    let above = beside.parent().filter(|_| nested);
    above.into_iter().chain([beside]).map(|folder| folder.join(FOLDER)).collect()
}

/// Whether `path` is a sound image for `backend` that is signed for production.
pub fn is_production(path: &Path, backend: Backend) -> bool {
    ImageFile::open(path, backend).is_ok_and(|file| file.signature.is_production())
}

/// Passes `image` on to be run embedded, unless its production image for hardware lies beside this
/// program. Then a plain `cargo build` has replaced a release, which would go on to run unprotected.
/// What cargo itself starts, in its own target folder, is no release.
pub(crate) fn unless_released(image: &Image) -> Result<&Image> {
    let file = file_name(image.name(), Backend::Hardware);
    let beside = folders_beside_program();
    let is_cargos = |folder: &PathBuf| folder.with_file_name(".cargo-lock").exists();
    if std::env::var_os("CARGO_MANIFEST_DIR").is_some() && beside.iter().any(is_cargos) {
        return Ok(image);
    }
    let mut places = beside.into_iter().chain(folders()).map(|folder| folder.join(&file));
    match places.find(|path| is_production(path, Backend::Hardware)) {
        Some(path) => Err(Error::Setting(format!(
            "this program would run unprotected, though {} is signed for production; build the \
             program with `cargo fastsgx deploy`, or start it with SGX_MODE=HW",
            path.display()
        ))),
        None => Ok(image),
    }
}

/// An image that has passed the checks.
pub struct ImageFile {
    pub(crate) path: PathBuf,
    /// What it says of itself.
    pub label: Label,
    /// What its signer says of it.
    pub signature: Signature,
    pub(crate) needs_sgx2: bool,
}

impl ImageFile {
    pub(crate) fn find(image: &Image, backend: Backend) -> Result<Self> {
        let folders = folders();
        let places = |backend| {
            folders.iter().map(move |folder| folder.join(file_name(image.name(), backend)))
        };
        // One that was built for the other mode explains more than a missing one.
        let any_mode = [backend, Backend::Simulation, Backend::Hardware];
        let found = any_mode.into_iter().flat_map(places).find(|path| path.exists());
        let file =
            Self::open(&found.or_else(|| places(backend).next()).unwrap_or_default(), backend)?;

        let Label { name, version, .. } = &file.label;
        let why = if (name.as_str(), version.as_str()) != (image.name(), image.version()) {
            format!("it is {name} {version} and not {} {}", image.name(), image.version())
        } else if let Some(input) = Inputs::changed(&file.path).iter().find(|input| input.exists())
        {
            format!("{} has changed", input.display())
        } else {
            return Ok(file);
        };
        Err(Error::Image { path: file.path, problem: ImageProblem::Stale(why) })
    }

    /// Reads and checks the image at `path`, which must be for `backend`.
    pub fn open(path: &Path, backend: Backend) -> Result<Self> {
        std::hint::black_box(OWN_MARK);
        match read(path) {
            Ok(file) if file.label.backend == backend => Ok(file),
            Ok(file) => Err(ImageProblem::BuiltFor(file.label.backend)),
            Err(problem) => Err(problem),
        }
        .map_err(|problem| Error::Image { path: path.into(), problem })
    }
}

fn read(path: &Path) -> Result<ImageFile, ImageProblem> {
    let unreadable = |error: std::io::Error| match error.kind() {
        ErrorKind::NotFound => ImageProblem::Missing,
        _ => ImageProblem::Unreadable(error.to_string()),
    };
    if !fs::metadata(path).map_err(unreadable)?.is_file() {
        return Err(ImageProblem::Unreadable("it is not a file".into()));
    }
    let bytes = fs::read(path).map_err(unreadable)?;
    let elf = ElfFile64::<LittleEndian>::parse(&*bytes).map_err(|_| ImageProblem::Damaged)?;
    let section = |name| elf.section_by_name(name).and_then(|section| section.data().ok());
    let text = section(Label::SECTION).and_then(|text| std::str::from_utf8(text).ok());
    let (text, label) = text.zip(text.and_then(Label::parse)).ok_or(ImageProblem::Foreign)?;
    // The signer fills this note in. Until then, it has only its header and its name.
    let metadata = section(".note.sgxmeta").ok_or(ImageProblem::Damaged)?;
    let start = metadata.windows(MAGIC.len()).take(64).position(|window| window == MAGIC);
    let records = &metadata[start.ok_or(ImageProblem::Unsigned)?..];
    let signature = Signature::in_record(records).ok_or(ImageProblem::Damaged)?;
    let needs_sgx2 = needs_sgx2(records);
    let sum = checksum(&elf).ok_or(ImageProblem::Damaged)?;
    match text.lines().any(|line| line == sum) {
        true => Ok(ImageFile { path: path.into(), label, signature, needs_sgx2 }),
        false => Err(ImageProblem::Altered),
    }
}

/// What each record of the signer's metadata starts with. A version and a size follow.
const MAGIC: [u8; 8] = sgx_types::metadata::METADATA_MAGIC.to_le_bytes();

/// Whether no record is for SGX1, whose major versions are 1 and 11.
fn needs_sgx2(mut records: &[u8]) -> bool {
    let word = |record: &[u8], at| record.get(at..at + 4)?.try_into().ok().map(u32::from_le_bytes);
    while records.starts_with(&MAGIC) {
        match (word(records, 12), word(records, 16)) {
            (Some(major), Some(size @ 1..)) if major % 10 != 1 => {
                records = records.get(size as usize..).unwrap_or_default();
            }
            _ => return false,
        }
    }
    true
}
