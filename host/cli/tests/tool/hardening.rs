//! What the compilers make of an enclave, as its disassembly shows.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use crate::project::Project;
use crate::run::Run;
use crate::sample;

/// The instructions of one function, each with its operands.
fn instructions(image: &Path, function: &str) -> Vec<String> {
    let mut objdump = Command::new("objdump");
    objdump.args(["--no-show-raw-insn", "-Mintel", &format!("--disassemble={function}")]);
    let listing = objdump.arg(image).succeeds();
    let found = Vec::from_iter(
        listing.lines().filter_map(|line| Some(line.split_once(":\t")?.1.to_owned())),
    );
    assert!(!found.is_empty(), "{listing}");
    found
}

/// A build for hardware, by a `cc` that adds options before and after the ones that it is given.
fn build_with_cc(project: &Project, before: &str, after: &str) -> Command {
    let path = env::var_os("PATH").unwrap();
    let script = format!("#!/bin/sh\nPATH=$REAL_PATH exec cc {before} \"$@\" {after}\n");
    let cc = project.write("bin/cc", script);
    fs::set_permissions(cc, fs::Permissions::from_mode(0o755)).unwrap();
    let folders = [project.root.join("bin")].into_iter().chain(env::split_paths(&path));
    let mut build = project.tool("build");
    build.env("PATH", env::join_paths(folders).unwrap()).env("REAL_PATH", &path);
    build.env("SGX_MODE", "HW");
    build
}

#[test]
#[cfg_attr(not(sgx_sdk), ignore = "needs SGX_SDK")]
fn the_copying_functions_have_no_stack_canary_or_the_build_fails() {
    with_simulator!();
    let project = Project::new("canary");
    let image = project.image("debug", "hw");
    let forced = "-fstack-protector-all";
    build_with_cc(&project, "", forced).refuses("`__stack_chk_fail`", "adds no options");

    build_with_cc(&project, forced, "").succeeds();
    let reads_canary = |name| instructions(&image, name).iter().any(|it| it.contains("fs:0x28"));
    assert_eq!(["__wrap_memcpy", "__wrap_memmove", "__wrap_memset"].map(reads_canary), [false; 3]);
}

#[test]
#[cfg_attr(not(sgx_sdk), ignore = "needs SGX_SDK")]
fn lvi_hardening_fences_the_loads_and_returns_of_assembly() {
    with_simulator!();
    let items = r#"
        #[no_mangle]
        #[inline(never)]
        unsafe fn inline_load(word: &u64) -> u64 {
            let loaded;
            core::arch::asm!("mov {}, [{}]", "pause", out(reg) loaded, in(reg) word);
            loaded
        }
        core::arch::global_asm!(".globl global_load", ".type global_load, @function",
            "global_load: mov rax, [rdi]", "pause", "ret", ".size global_load, . - global_load");
        extern "C" { fn global_load(word: &u64) -> u64; }"#;
    let call = "unsafe { inline_load(&message.word) + global_load(&1) }";
    let project = Project::new("fenced");
    project.set("lvi-hardening = true");
    project.write("src/lib.rs", sample::SOURCE.replace("message.word + 1", call) + items);
    let image = project.build();
    sample::assert_runs(&image);
    let before = |function, mnemonic| {
        let code = instructions(&image, function);
        code[code.iter().position(|it| it.starts_with(mnemonic)).unwrap() - 1].trim().to_owned()
    };
    assert_eq!(before("inline_load", "pause"), "lfence");
    assert_eq!(before("global_load", "pause"), "lfence");
    assert_eq!(before("global_load", "ret"), "lfence");
}
