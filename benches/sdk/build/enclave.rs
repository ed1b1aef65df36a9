//! Compiling, linking and signing the baseline enclave.

use std::process::Command;
use std::{env, fs};

use crate::tools::{Result, Tools};
use crate::MODES;

const TARGET: &str = "x86_64-unknown-linux-gnu";

/// One image is signed for each, since a large heap is slow to load.
const HEAPS: [(&str, usize); 3] = [("small", 1 << 20), ("medium", 32 << 20), ("large", 128 << 20)];

const EXPORTS: &str = "{ global: enclave_entry; g_global_data; g_global_data_sim; local: *; };";

/// The quick `memcpy`, `memmove` and `memset` that `cargo fastsgx` links into our enclaves.
pub const QUICK_COPY: &str = "../../host/cli/src/link/copy.c";

const FLAGS: [&str; 11] = [
    "-nostdinc",
    "-nostdlib",
    "-fpie",
    "-fvisibility=hidden",
    "-fstack-protector-strong",
    "-Wl,--no-undefined,-Bstatic,-Bsymbolic,-pie,-eenclave_entry,--export-dynamic",
    "-Wl,-z,relro,-z,now,-z,noexecstack,--gc-sections,--version-script=exports.lds",
    "-Wl,--wrap=memcpy,--wrap=memmove,--wrap=memset",
    "-Wl,--defsym,__ImageBase=0",
    "-Wl,--defsym,_Unwind_Resume=abort",
    "-Wl,--defsym,rust_eh_personality=abort",
];

pub fn build(tools: &Tools) -> Result {
    compile(tools)?;
    compile_quick_copy(tools)?;
    fs::write(tools.out.join("exports.lds"), EXPORTS)?;
    tools.run(Command::new("openssl").args(["genrsa", "-3", "-out", "key.pem", "3072"]))?;
    for mode in MODES {
        link(tools, mode)?;
        for (name, heap) in HEAPS {
            sign(tools, heap, &format!("{name}{mode}.signed.so"))?;
        }
    }
    Ok(())
}

/// With the settings that `cargo fastsgx` gives a release enclave.
fn compile(tools: &Tools) -> Result {
    let mut cargo = Command::new(env::var_os("CARGO").ok_or("cargo set no CARGO")?);
    cargo
        .args(["rustc", "--release", "--locked", "--crate-type=staticlib", "--target", TARGET])
        .args(["--target-dir", "cargo", "--manifest-path"])
        .arg(env::current_dir()?.join("../sdk-enclave/Cargo.toml"))
        .env("CARGO_PROFILE_RELEASE_PANIC", "abort")
        .env("CARGO_PROFILE_RELEASE_LTO", "true")
        .env("CARGO_PROFILE_RELEASE_CODEGEN_UNITS", "1")
        .env("CARGO_ENCODED_RUSTFLAGS", "-Crelocation-model=pie")
        // Under clippy, this names its driver.
        .env_remove("RUSTC_WORKSPACE_WRAPPER");
    tools.run(&mut cargo)
}

/// With no stack canary, which Intel's hardware runtime overwrites during a `memcpy`.
fn compile_quick_copy(tools: &Tools) -> Result {
    let mut cc = tools.cc();
    cc.args([
        "-c",
        "-nostdinc",
        "-fpie",
        "-fvisibility=hidden",
        "-fno-builtin",
        "-fno-stack-protector",
    ]);
    cc.arg("-I").arg(tools.include().join("tlibc"));
    tools.run(cc.args(["-o", "copy.o"]).arg(env::current_dir()?.join(QUICK_COPY)))
}

fn link(tools: &Tools, mode: &str) -> Result {
    let mut cc = tools.cc();
    cc.args(FLAGS).arg("-I").arg(tools.include().join("tlibc"));
    cc.args(["-o", "enclave.so", "baseline_t.c", "copy.o"]);
    cc.args(["-Wl,--whole-archive", "-lsgx_tswitchless"]);
    cc.args([&format!("-lsgx_trts{mode}"), "-Wl,--no-whole-archive,--start-group"]);
    cc.arg(format!("cargo/{TARGET}/release/libbench_sdk_enclave.a"));
    cc.args(["-lsgx_tstdc", "-lsgx_tcxx", "-lsgx_tcrypto", &format!("-lsgx_tservice{mode}")]);
    tools.run(cc.arg("-Wl,--end-group"))
}

fn sign(tools: &Tools, heap: usize, image: &str) -> Result {
    let settings = [
        ("HeapMinSize", heap),
        ("HeapInitSize", heap),
        ("HeapMaxSize", heap),
        ("StackMinSize", 256 << 10),
        ("StackMaxSize", 256 << 10),
        ("TCSNum", 3),
        ("TCSMaxNum", 3),
        // A thread keeps its slot, which spares each ecall the reset of thread-local storage.
        ("TCSPolicy", 0),
    ];
    let settings = settings.map(|(tag, value)| format!("<{tag}>{value:#x}</{tag}>")).concat();
    let configuration = format!("<EnclaveConfiguration>{settings}</EnclaveConfiguration>");
    fs::write(tools.out.join("config.xml"), configuration)?;
    let mut signer = tools.intel("sgx_sign");
    signer.args(["sign", "-key", "key.pem", "-config", "config.xml", "-enclave", "enclave.so"]);
    tools.run(signer.args(["-out", image]))
}
