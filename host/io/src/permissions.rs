//! Giving a new file what the file that it replaces had, so that nobody gains access.

use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::{fchown, MetadataExt, PermissionsExt};

use rustix::fs::{fgetxattr, flistxattr, fremovexattr, fsetxattr, XattrFlags};
use rustix::io::Errno;

/// The extended attribute that holds a file's access control list.
const ACL: &str = "system.posix_acl_access";
/// Linux's limit for an attribute's value, and for the list of a file's attributes.
const MAX_ATTRIBUTE_BYTES: usize = 64 << 10;

/// Copies the mode and the access control list, and where that is allowed the owner, the group, the
/// SELinux label and the user attributes.
pub(crate) fn copy(old: &File, new: &File) -> io::Result<()> {
    let metadata = old.metadata()?;
    let mut mode = metadata.mode() & 0o7777;
    if fchown(new, None, Some(metadata.gid())).is_err() {
        // The file is now in another group, whose members had only the rights of others.
        mode &= !(libc::S_ISGID | libc::S_IRWXG) | (mode & libc::S_IRWXO) << 3;
    }
    copy_attributes(old, new)?;
    if fchown(new, Some(metadata.uid()), None).is_err() {
        mode &= !libc::S_ISUID;
    }
    // A file system with no modes refuses any change, so ask only for one that is needed.
    match new.metadata()?.mode() & 0o7777 == mode {
        true => Ok(()),
        false => new.set_permissions(Permissions::from_mode(mode)),
    }
}

fn copy_attributes(old: &File, new: &File) -> io::Result<()> {
    let mut names = vec![0; MAX_ATTRIBUTE_BYTES];
    let len = match flistxattr(old, &mut names[..]) {
        Err(Errno::NOTSUP) => return Ok(()),
        len => len?,
    };
    // The new file has inherited its directory's default list, which the old one need not have.
    match fremovexattr(new, ACL) {
        Err(Errno::NODATA | Errno::NOTSUP) => {}
        removed => removed?,
    }
    let mut value = vec![0; MAX_ATTRIBUTE_BYTES];
    let mut copy = |name: &[u8]| {
        let len = fgetxattr(old, name, &mut value[..])?;
        fsetxattr(new, name, &value[..len], XattrFlags::empty())
    };
    for name in names[..len].split(|&byte| byte == 0) {
        if name == ACL.as_bytes() {
            copy(name)?;
        } else if name.starts_with(b"user.") || name == b"security.selinux" {
            let _ = copy(name);
        }
    }
    Ok(())
}
