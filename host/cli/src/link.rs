//! Linking a static library with Intel's trusted runtime.
//!
//! Every command runs in the work folder, on fixed file names, so that no path of the user's is
//! ever inside an option that a linker would split.

mod copy;
mod missing;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{bail, Context, Result};
use fastsgx_host::sgx::image::{self, Label};
use fastsgx_host::Backend;

use crate::compile::Compiled;
use crate::sdk::Sdk;
use crate::shell;

/// The linked enclave, in the work folder.
pub const LINKED: &str = "enclave.so";

/// What the loader and the signer look up.
const EXPORTS: &str = "enclave.so { global: g_global_data_sim; g_global_data; enclave_entry; \
                       g_peak_heap_used; g_peak_rsrv_mem_committed; local: *; };\n";

const COMPILE: [&str; 7] = [
    "-O2",
    "-nostdinc",
    "-fpie",
    "-fvisibility=hidden",
    "-fstack-protector-strong",
    "-ffunction-sections",
    "-fdata-sections",
];

const LINK: [&str; 8] = [
    "-nostdlib",
    "-Wl,--no-undefined,-Bstatic,-Bsymbolic,-pie,-eenclave_entry,--export-dynamic",
    "-Wl,-z,relro,-z,now,-z,noexecstack",
    "-Wl,--gc-sections,--version-script=enclave.lds",
    "-Wl,--defsym,__ImageBase=0",
    // The build id is measured, and would depend on the debug information.
    "-Wl,--build-id=none",
    // `core` and `alloc` come compiled for unwinding, which never starts. These keep the C++
    // unwinder, and its system call, out of the enclave.
    "-Wl,--defsym,_Unwind_Resume=abort",
    "-Wl,--defsym,rust_eh_personality=abort",
];

/// The folder of the SDK's trusted libraries, hardened against LVI if asked.
pub fn libraries(sdk: &Sdk, backend: Backend, lvi: bool) -> PathBuf {
    let hardened = sdk.libraries().join("cve_2020_0551_load");
    match (lvi && backend == Backend::Hardware, hardened.exists()) {
        (true, true) => return hardened,
        (true, false) => shell::status(
            "warning:",
            "this SDK has no libraries hardened against LVI, so only the Rust code is hardened",
        ),
        _ => {}
    }
    sdk.libraries()
}

/// What the C compiler says of its version.
pub fn compiler_version() -> Result<String> {
    shell::output(Command::new("cc").arg("--version"))
}

fn compiler(sdk: &Sdk, work: &Path) -> Command {
    let mut cc = Command::new("cc");
    cc.current_dir(work).args(COMPILE).arg("-c");
    cc.arg("-I").arg(sdk.include()).arg("-I").arg(sdk.include().join("tlibc"));
    cc
}

pub fn link(
    sdk: &Sdk,
    lvi: bool,
    libraries: &Path,
    compiled: &Compiled<'_>,
    label: &Label,
    work: &Path,
) -> Result<()> {
    let sim = if label.backend == Backend::Hardware { "" } else { "_sim" };
    let runtime = format!("sgx_trts{sim}");
    if !libraries.join(format!("lib{runtime}.a")).exists() {
        bail!("{} has no lib{runtime}.a; install the whole SDK", libraries.display());
    }
    shell::write(&work.join("fastsgx.edl"), fastsgx_enclave::EDL)?;
    shell::write(&work.join("enclave.lds"), EXPORTS)?;
    shell::write(&work.join("label.txt"), label.to_text())?;
    // It joins the bridges' object, since the linker drops one that nothing refers to.
    let section = Label::SECTION;
    let assembly =
        format!(r#"__asm__(".pushsection {section}; .incbin \"label.txt\"; .popsection");"#);
    shell::write(&work.join("label.h"), assembly)?;

    shell::output(
        Command::new(sdk.edger8r()).current_dir(work).args(["--trusted", "fastsgx.edl"]),
    )?;
    shell::output(compiler(sdk, work).args(["-include", "label.h", "fastsgx_t.c"]))?;

    shell::write(&work.join("random.c"), include_str!("link/random.c"))?;
    shell::output(compiler(sdk, work).arg("random.c"))?;
    // They are not hardened against LVI, so such an enclave keeps the SDK's.
    let copies = if lvi { &[] } else { copy::compile(compiler(sdk, work), work)? };

    let link = |archive: &Path| {
        let mut cc = Command::new("cc");
        // The linker's messages are read, so they must be in English.
        cc.env("LC_ALL", "C").current_dir(work);
        cc.args(LINK).args(["-o", LINKED, "fastsgx_t.o"]).args(copies);
        cc.arg("-L").arg(libraries).arg("-L").arg(sdk.libraries());
        cc.args(["-Wl,--whole-archive", &format!("-l{runtime}"), "-Wl,--no-whole-archive"]);
        cc.arg("-Wl,--start-group").arg(archive).arg("random.o");
        cc.args(["-lsgx_tstdc", "-lsgx_tcxx", "-lsgx_tcrypto"]);
        cc.args([&format!("-lsgx_tservice{sim}"), "-Wl,--end-group"]);
        shell::output(&mut cc)
    };
    link(&compiled.archive)
        .map_err(|error| missing::explain(error, &label.name, compiled, link))?;

    let mut enclave = shell::read(&work.join(LINKED))?;
    image::add_checksum(&mut enclave).context("the linker dropped the enclave's label")?;
    shell::write(&work.join(LINKED), enclave).map(drop)
}
