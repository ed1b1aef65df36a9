//! The audit, as `build` runs it and by itself.

use std::fs;
use std::process::Command;

use crate::project::Project;
use crate::run::{assert_has, tool, Run};
use crate::sample;

/// Builds the sample with `items` added and `call` run for each increment, and returns the refusal.
fn refusal(project: &Project, items: &str, call: &str) -> String {
    let source = sample::SOURCE.replace("message.word + 1", &format!("unsafe {{ {call} }}"));
    project.write("src/lib.rs", format!("{source}\n{items}"));
    let output = project.tool("build").fails();
    assert_has(&output, "SGX hardware refuses");
    assert!(!project.image("debug", "sim").exists(), "it was signed all the same");
    output
}

fn findings(output: &str) -> Vec<&str> {
    let report = output.split_once("SGX hardware refuses").unwrap().1;
    report.lines().filter_map(|line| line.strip_prefix("  ")).collect()
}

#[test]
#[cfg_attr(not(sgx_sdk), ignore = "needs SGX_SDK")]
fn a_dependency_that_probes_the_cpu_is_named_with_the_remedy() {
    with_simulator!();
    let project = Project::new("probing");
    project.configure("fast-hash.path = 'hash'");
    project.write("hash/Cargo.toml", "[package]\nname = 'fast-hash'\nedition = '2021'");
    project.write(
        "hash/src/lib.rs",
        "#![no_std]\n#[inline(never)]\n\
         pub unsafe fn detect() -> u64 { core::arch::x86_64::__cpuid(1).ecx.into() }",
    );
    let output = refusal(&project, "", "fast_hash::detect()");
    assert_eq!(findings(&output), ["CPUID in `fast_hash::detect`"]);
    assert_has(&output, "choose CPU features at compile time");
}

#[test]
#[cfg_attr(not(sgx_sdk), ignore = "needs SGX_SDK")]
fn neither_an_sdk_name_nor_bare_assembly_hides_an_instruction() {
    with_simulator!();
    let items = r#"
        #[no_mangle]
        #[inline(never)]
        unsafe extern "C" fn _ULx86_64_sigreturn() { core::arch::asm!("syscall") }
        // With a copy of the SDK's `cpGetReg` in the image as well.
        core::arch::global_asm!(".globl bare", "bare: call cpGetReg", "rdtsc", "ret",
            ".type cpGetReg, @function", "cpGetReg: cpuid", "ret", ".size cpGetReg, 3");
        extern "C" { fn bare() -> u64; }"#;
    let output = refusal(&Project::new("disguised"), items, "_ULx86_64_sigreturn(); bare()");
    let expected = ["CPUID in `cpGetReg`", "RDTSC in `bare`", "SYSCALL in `_ULx86_64_sigreturn`"];
    assert_eq!(findings(&output), expected);
}

#[test]
#[cfg_attr(not(sgx_sdk), ignore = "needs SGX_SDK")]
fn text_and_tables_among_assembly_are_reported_only_if_they_run() {
    with_simulator!();
    let items = r#"
        core::arch::global_asm!(".globl signed, unsized, into_text, into_table",
            ".type signed, @function", "signed: ret", ".size signed, 1",
            ".asciz \"Long multiplication, by someone\"", ".align 16",
            ".type unsized, @function", "unsized: lea rax, [rip + table]", "ret",
            ".asciz \"Long multiplication, by someone\"",
            ".type table, @object", "table: .byte 0x0f, 0x05",
            ".type into_text, @function", "into_text: nop", ".size into_text, 1",
            ".asciz \"nnnnnnnnnnnnnnnnnnnn\"", "nop", "ret",
            ".type into_table, @function", "into_table: jmp no_table", ".size into_table, . - into_table",
            ".type no_table, @object", "no_table: cpuid", "ret", ".size no_table, 3");
        extern "C" { fn signed(); fn r#unsized(); fn into_text(); fn into_table(); }"#;
    let call = "signed(); r#unsized(); into_text(); into_table(); 0";
    let output = refusal(&Project::new("bannered"), items, call);
    assert_eq!(findings(&output), ["CPUID in `no_table`", "OUTSB in the code after `into_text`"]);
}

#[test]
#[cfg_attr(not(sgx_sdk), ignore = "needs SGX_SDK")]
fn the_sdks_own_probes_are_reported_once_the_users_code_leads_to_them() {
    with_simulator!();
    let items = r#"
        extern "C" { fn cpStartTsc() -> u64; fn cpStopTsc() -> u64; fn ippcpGetCpuClocks() -> u64; }
        static TABLE: [unsafe extern "C" fn() -> u64; 1] = [cpStopTsc];
        #[inline(never)]
        unsafe fn time() -> u64 {
            cpStartTsc() + ippcpGetCpuClocks() + core::hint::black_box(&TABLE)[0]()
        }"#;
    let output = refusal(&Project::new("timing"), items, "time()");
    let expected = [
        "CPUID, RDTSC in the SDK's `cpStartTsc`, reached from `timing::time`",
        "CPUID, RDTSC in the SDK's `cpStopTsc`, reached from `timing::time`",
        "CPUID, RDTSC in the SDK's `cpStopTsc`, reached from a table of function pointers",
        "RDTSC in the SDK's `cp_get_pentium_counter`, reached from `timing::time` through \
         `ippcpGetCpuClocks`",
    ];
    assert_eq!(findings(&output), expected);
}

#[test]
#[cfg_attr(not(sgx_sdk), ignore = "needs SGX_SDK")]
fn an_enclave_that_uses_the_sdks_cryptography_passes() {
    with_simulator!();
    let project = Project::new("sealing");
    let names = "sgx_seal_data sgx_sha256_msg sgx_ecdsa_sign sgx_aes_ctr_encrypt sgx_read_rand \
                 sgx_ecc256_compute_shared_dhkey sgx_rsa3072_sign sgx_verify_report";
    let declared: String = names.split(' ').map(|name| format!("fn {name}();")).collect();
    let used = format!("{{ core::hint::black_box([{}]); 0 }}", names.replace(' ', ","));
    let source = sample::SOURCE.replace("message.word + 1", &used);
    project.write("src/lib.rs", format!("{source} extern \"C\" {{ {declared} }}"));
    project.tool("build").env("SGX_MODE", "HW").succeeds();
    let symbols = Command::new("nm").arg(project.image("debug", "hw")).succeeds();
    assert_has(&symbols, "sgx_rijndael128GCM_encrypt");
}

#[test]
#[cfg_attr(not(sgx_sdk), ignore = "needs SGX_SDK")]
fn the_hardware_build_passes_and_a_file_that_cannot_be_audited_says_why() {
    with_simulator!();
    let project = Project::new("hardware");
    assert_has(&project.tool("build").env("SGX_MODE", "hw").succeeds(), "Signed");
    let image = project.image("debug", "hw");
    assert_has(&tool().arg("audit").arg(&image).succeeds(), "nothing that hardware refuses");

    let bytes = fs::read(&image).unwrap();
    project.write("half.so", &bytes[..bytes.len() / 2]);
    project.write("stripped.so", bytes);
    project.run("strip stripped.so");
    project.tool("audit stripped.so").refuses("has no symbols", "before stripping");
    project.tool("audit gone.so").refuses("could not read gone.so", "check the path");
    for file in ["half.so", "Cargo.toml", "/bin/sh"] {
        project.tool("audit").arg(file).refuses("is not an enclave", "name a linked or signed one");
    }
}
