//! Compiling the replacements for `memcpy`, `memmove` and `memset`, and checking the result.
//!
//! At a thread's first ecall, Intel's hardware runtime overwrites the thread's data with `memcpy`,
//! and puts the stack canary back afterwards. A `memcpy` that checked the canary would abort there,
//! and the simulator would not show it.

use std::path::Path;
use std::process::Command;

use anyhow::{bail, Result};
use object::{Object, ObjectSymbol};

use crate::shell;

/// All that the code may refer to. Anything else was added by the compiler: a check of the canary,
/// a profiler's hook, or a call of `memcpy`, which would now call itself.
const EXPECTED: [&str; 5] = [
    "__real_memcpy",
    "__real_memmove",
    "__real_memset",
    "sgx_is_within_enclave",
    "_GLOBAL_OFFSET_TABLE_",
];

/// Compiles them in `work`, and returns the linker's arguments for them.
pub fn compile(mut cc: Command, work: &Path) -> Result<&'static [&'static str]> {
    shell::write(&work.join("copy.c"), include_str!("copy.c"))?;
    shell::output(cc.args(["-fno-builtin", "-fno-stack-protector", "-fno-lto", "copy.c"]))?;

    let bytes = shell::read(&work.join("copy.o"))?;
    let object = object::File::parse(&*bytes)?;
    let imports = object.symbols().filter(ObjectSymbol::is_undefined);
    let mut imports = imports.filter_map(|symbol| symbol.name().ok());
    if let Some(name) = imports.find(|name| !EXPECTED.contains(name)) {
        bail!(
            "`cc` made the enclave's `memcpy` depend on `{name}`, which would crash it on hardware; \
             put a `cc` that adds no options of its own first in PATH"
        );
    }
    Ok(&["copy.o", "-Wl,--wrap=memcpy,--wrap=memmove,--wrap=memset"])
}
