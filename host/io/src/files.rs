//! What is done to files and directories. All that touches one may wait for the disk.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::PathBuf;

use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};
use fastsgx::Buffer;
use fastsgx_io::protocol::{open, Op, MAX_PATH};
use fastsgx_io::{Error, Result};

use crate::error::enclave_error;
use crate::{sys, Access};

/// Which granted directory something is in.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct Root(usize);

/// The paths of a request. Only a rename has a second.
pub(crate) fn paths(op: Op, word: u32, bytes: &Buffer) -> Result<[String; 2]> {
    if bytes.len() > 2 * MAX_PATH {
        return Err(Error::InvalidInput);
    }
    let both = String::from_utf8(bytes.to_vec()?).map_err(|_| Error::InvalidInput)?;
    let split = if op == Op::Rename { word as usize } else { both.len() };
    let (first, second) = both.get(..split).zip(both.get(split..)).ok_or(Error::InvalidInput)?;
    Ok([first.into(), second.into()])
}

/// The granted directories, by name.
pub(crate) struct Roots(BTreeMap<String, (Dir, Access)>);

impl Roots {
    pub(crate) fn open(granted: &[(String, PathBuf, Access)]) -> Result<Self, crate::Error> {
        let mut roots = BTreeMap::new();
        for (name, path, access) in granted {
            if matches!(&**name, "" | "." | "..") || name.contains('/') || roots.contains_key(name)
            {
                return Err(crate::Error::Grant(format!(
                    "{name:?} cannot name a granted directory; give each a name of its own, with no `/`"
                )));
            }
            let dir = Dir::open_ambient_dir(path, cap_std::ambient_authority())
                .map_err(|source| crate::Error::Directory { path: path.clone(), source })?;
            roots.insert(name.clone(), (dir, *access));
        }
        Ok(Self(roots))
    }

    pub(crate) fn root_of(&self, path: &str) -> Result<Root> {
        let name = path.split('/').next();
        self.0.keys().position(|it| Some(&**it) == name).map(Root).ok_or(Error::NotGranted)
    }

    /// The directory that `path` starts with, and the rest of it.
    fn resolve<'a>(&self, path: &'a str, needed: Access) -> Result<(&Dir, &'a str)> {
        let (name, rest) = path.split_once('/').unwrap_or((path, ""));
        let granted = self.0.get(name).filter(|(_, it)| *it == needed || *it == Access::ReadWrite);
        Ok((&granted.ok_or(Error::NotGranted)?.0, if rest.is_empty() { "." } else { rest }))
    }

    /// Does what `op` asks of the paths, and returns the file if it opens one.
    pub(crate) fn run(
        &self,
        op: Op,
        word: u32,
        [first, second]: &[String; 2],
    ) -> Result<Option<File>> {
        let (dir, path) = self.resolve(first, access_for(op, word))?;
        let done = match op {
            Op::Open => return open_file(dir, path, word).map(Some),
            Op::Rename => {
                let (to_dir, to) = self.resolve(second, Access::ReadWrite)?;
                dir.rename(path, to_dir, to)
            }
            Op::RemoveFile => dir.remove_file(path),
            Op::CreateDir => dir.create_dir(path),
            Op::RemoveDir => dir.remove_dir(path),
            // A `Dir` is opened as a path only, and so cannot be synced.
            _ => dir
                .open_with(path, OpenOptions::new().read(true).custom_flags(libc::O_DIRECTORY))
                .and_then(|dir| dir.sync_all()),
        };
        done.map(|()| None).map_err(enclave_error)
    }
}

/// `ReadWrite` if the request can change the contents or the name of a file.
pub(crate) fn access_for(op: Op, word: u32) -> Access {
    match (op, word) {
        (Op::Open, open::READ | 0) | (Op::ReadAt | Op::Len | Op::Sync | Op::SyncDir, _) => {
            Access::ReadOnly
        }
        _ => Access::ReadWrite,
    }
}

/// Refuses a pipe or a device, which could hold a thread for ever.
fn open_file(dir: &Dir, path: &str, bits: u32) -> Result<File> {
    let has = |bit| bits & bit != 0;
    let mut options = OpenOptions::new();
    options.read(has(open::READ)).write(has(open::WRITE)).truncate(has(open::TRUNCATE));
    options.create(has(open::CREATE)).create_new(has(open::CREATE_NEW));
    options.custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY);
    let file = dir.open_with(path, &options).map_err(enclave_error)?.into_std();
    file.metadata().map_err(enclave_error)?.is_file().then_some(file).ok_or(Error::WrongKind)
}

/// Does what `op` asks of `file`, and returns the answer. A read goes into `room`.
pub(crate) fn operate(
    file: &File,
    op: Op,
    word: u32,
    mut bytes: Buffer,
    mut room: Buffer,
) -> Result<Buffer> {
    let offset =
        || i64::try_from(u64::from_le_bytes(sys::trailer(&bytes)?)).or(Err(Error::InvalidInput));
    match op {
        Op::ReadAt => {
            _ = sys::read_at(file, &mut room, word as usize, offset()?).map_err(enclave_error)?
        }
        Op::WriteAt => {
            let offset = offset()?;
            bytes.truncate(bytes.len() - 8);
            let count = sys::write_at(file, &mut bytes, offset).map_err(enclave_error)?;
            room.append(&(count as u64).to_le_bytes())?;
        }
        Op::Len => room.append(&file.metadata().map_err(enclave_error)?.len().to_le_bytes())?,
        Op::SetLen => file.set_len(offset()? as u64).map_err(enclave_error)?,
        _ if word == 1 => file.sync_data().map_err(enclave_error)?,
        _ => file.sync_all().map_err(enclave_error)?,
    }
    Ok(room)
}
