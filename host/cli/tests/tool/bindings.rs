//! Every binding that is written by hand, against what bindgen reads in the installed SDK.
//!
//! The test puts both into one crate, in which the compiler must find each pair of types equal.

use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::process::Command;

use crate::project::{repository, Project};
use crate::run::{assert_has, Run};

const UNTRUSTED: &str = r#"
#include "fastsgx_u.c"
#include <sgx_urts.h>
const size_t TABLE_SIZE = sizeof(ocall_table_fastsgx);
const size_t TABLE_BRIDGES = offsetof(__typeof__(ocall_table_fastsgx), table);
"#;

const TRUSTED: &str = r#"
#include "fastsgx_t.c"
#include <errno.h>
#include <stdlib.h>
#include <sgx_trts.h>
#include <sgx_mm.h>
#include <sgx_thread.h>
#include <sgx_utils.h>
const int ON_DEMAND = SGX_EMA_COMMIT_ON_DEMAND;
const uint64_t DEBUG_FLAG = SGX_FLAGS_DEBUG;
/* The library defines this alias, and its header leaves it out. */
__typeof__(__errno) __errno_location;
"#;

/// The checks that are not found by reading our sources. `sys.rs` sees the SDK's own types under
/// the name `sgx_types`, and the real crate is `teaclave`.
const CHECKS: &str = r#"
#![allow(warnings)]
extern crate self as sgx_types;
use core::ffi::*;
use core::mem::{align_of, offset_of, size_of};
pub use untrusted::{sgx_enclave_id_t, sgx_launch_token_t, sgx_misc_attribute_t};
use trusted::{sgx_key_request_t, sgx_report_data_t, sgx_report_t, sgx_target_info_t};
mod mm;
mod sys;
mod trusted;
mod untrusted;

const _: sys::CreateEnclave = untrusted::sgx_create_enclave;
const _: sys::DestroyEnclave = untrusted::sgx_destroy_enclave;
const _: sys::Ecall = untrusted::sgx_ecall;
const _: sys::EcallProxy = untrusted::fastsgx_ecall;
const _: () = assert!(size_of::<sys::OcallTable>() == untrusted::TABLE_SIZE);
const _: () = assert!(offset_of!(sys::OcallTable, bridges) == untrusted::TABLE_BRIDGES);

macro_rules! same_layout {
    ($ours:ty, $sdk:ty $(, $($a:ident).+ = $($b:ident).+)*) => {
        const _: () = {
            assert!(size_of::<$ours>() == size_of::<$sdk>());
            assert!(align_of::<$ours>() == align_of::<$sdk>());
            $(assert!(offset_of!($ours, $($a).+) == offset_of!($sdk, $($b).+));)*
            fn same_types(ours: $ours, sdk: $sdk) { $([ours.$($a).+, sdk.$($b).+];)* }
        };
    };
}
same_layout!(sys::EcallArguments, trusted::ms_fastsgx_ecall_t, frame = ms_frame);
same_layout!(
    sys::OcallArguments, trusted::ms_fastsgx_ocall_t, frame = ms_frame, text = ms_text, len = ms_len
);
same_layout!(teaclave::sgx_status_t, untrusted::sgx_status_t);
same_layout!(teaclave::sgx_enclave_id_t, sgx_enclave_id_t);
same_layout!(teaclave::sgx_launch_token_t, sgx_launch_token_t);
same_layout!(teaclave::sgx_misc_attribute_t, sgx_misc_attribute_t, misc_select = misc_select);
same_layout!(
    teaclave::sgx_report_t, trusted::sgx_report_t, body.attributes.flags = body.attributes.flags
);
same_layout!(teaclave::sgx_target_info_t, sgx_target_info_t, config_id = config_id);
same_layout!(teaclave::sgx_key_request_t, sgx_key_request_t, config_svn = config_svn);
same_layout!(teaclave::sgx_report_data_t, sgx_report_data_t, d = d);
const _: () = assert!(teaclave::SGX_FLAGS_DEBUG == trusted::DEBUG_FLAG);
const _: unsafe extern "C" fn() -> *const teaclave::sgx_report_t = teaclave::sgx_self_report;
const _: unsafe extern "C" fn() -> *const trusted::sgx_report_t = trusted::sgx_self_report;

const _: () = assert!(mm::COMMIT_ON_DEMAND == trusted::ON_DEMAND);
const _: () = assert!(mm::CONTINUE_SEARCH == trusted::SGX_MM_EXCEPTION_CONTINUE_SEARCH as c_int);
const _: () = assert!(mm::CONTINUE_EXECUTION == trusted::SGX_MM_EXCEPTION_CONTINUE_EXECUTION);
same_layout!(mm::Fault, trusted::sgx_pfinfo, address = maddr);
const _: () = assert!(offset_of!(mm::Fault, error_code) == offset_of!(trusted::sgx_pfinfo, pfec));
fn manager() {
    [mm::sgx_mm_alloc, trusted::sgx_mm_alloc];
    [mm::sgx_mm_commit, trusted::sgx_mm_commit];
    [mm::sgx_mm_uncommit, trusted::sgx_mm_uncommit];
    [mm::sgx_mm_dealloc, trusted::sgx_mm_dealloc];
    [mm::sgx_thread_self, trusted::sgx_thread_self];
    [mm::malloc, trusted::malloc];
    [mm::free, trusted::free];
}
fn outside() { [teaclave::sgx_is_outside_enclave, trusted::sgx_is_outside_enclave]; }
"#;

#[test]
#[cfg_attr(not(sgx_sdk), ignore = "needs SGX_SDK")]
fn every_binding_matches_the_sdks_headers_and_the_bridges_of_our_edl() {
    let sdk = with_simulator!();
    let project = Project::new("bindings");
    project.configure("teaclave = { package = 'sgx_types', version = '1' }");
    project.write("fastsgx.edl", project.tool("edl").succeeds());
    project.command(Command::new(sdk.join("bin/x64/sgx_edger8r")), "fastsgx.edl").succeeds();
    let include = sdk.join("include");
    let tlibc = include.join("tlibc");
    project.write("src/untrusted.rs", generate(&project, UNTRUSTED, &[&include]));
    project.write("src/trusted.rs", generate(&project, TRUSTED, &[&include, &tlibc]));

    let (mut checks, mut found) = (CHECKS.to_owned(), Vec::new());
    for (folder, side) in [("enclave/src", "trusted"), ("host/runtime/src", "untrusted")] {
        let source = sources(&repository().join(folder));
        for signature in signatures(&source) {
            let name = &signature["fn ".len()..signature.find('(').unwrap()];
            // The unwinder's functions and our own assembly have nothing to do with the SDK.
            if name.starts_with("_Unwind_") || name.starts_with("fastsgx_trap_") {
                continue;
            }
            let pair = format!("fn check() {{ [{name}, {side}::{name}]; }}");
            writeln!(checks, "const _: () = {{ extern \"C\" {{ {signature}; }} {pair} }};")
                .unwrap();
            found.push(format!("{side}::{name}"));
        }
        let words = source.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        for status in words.filter(|it| it.starts_with("SGX_ERROR_") || *it == "SGX_SUCCESS") {
            let ours = format!("teaclave::sgx_status_t::{status} as u32");
            writeln!(checks, "const _: () = assert!({ours} == untrusted::{status});").unwrap();
        }
    }
    for side in ["trusted", "untrusted"] {
        for call in ["fastsgx_ecall", "fastsgx_ocall"] {
            assert!(found.contains(&format!("{side}::{call}")), "{found:?}");
        }
    }
    project.write("src/lib.rs", &checks);
    let sys = fs::read_to_string(repository().join("host/runtime/src/sgx/sys.rs")).unwrap();
    project.write("src/sys.rs", &sys);
    // The record of a fault is compared by its layout, so the handler may take the SDK's.
    let mm = fs::read_to_string(repository().join("crates/heap/src/sgx2/sys.rs")).unwrap();
    project.write("src/mm.rs", mm.replace("*const Fault", "*const crate::trusted::sgx_pfinfo"));
    let check = || project.command(Command::new(env!("CARGO")), "build");
    check().succeeds();

    // A wrong declaration must not get through.
    project.write("src/sys.rs", sys.replace("pub len: usize", "pub len: u32"));
    assert_has(&check().fails(), "mismatched types");
}

/// `sys.rs` sees Intel's own types under the names of its three structs, once those have been compared.
const QUOTING_CHECKS: &str = r#"
#![allow(warnings)]
use core::mem::{align_of, offset_of, size_of};
mod intel;
mod ours;
mod sys;
const _: () = {
    assert!(size_of::<ours::TargetInfo>() == size_of::<intel::sgx_target_info_t>());
    assert!(align_of::<ours::TargetInfo>() >= align_of::<intel::sgx_target_info_t>());
    assert!(size_of::<ours::Report>() == size_of::<intel::sgx_report_t>());
    assert!(align_of::<ours::Report>() >= align_of::<intel::sgx_report_t>());
    assert!(size_of::<ours::Collateral>() == size_of::<intel::sgx_ql_qve_collateral_t>());
    assert!(ours::SUCCESS == intel::SGX_QL_SUCCESS);
};
"#;

#[test]
#[cfg_attr(
    not(all(sgx_sdk, dcap_headers)),
    ignore = "needs SGX_SDK, and DCAP's headers in SGX_DCAP_INCLUDE or /usr/include"
)]
fn the_bindings_for_quotes_match_intels_headers() {
    let (sdk, project) = (with_simulator!(), Project::new("quote-bindings"));
    let source = "#include <sgx_dcap_ql_wrapper.h>\n#include <sgx_default_quote_provider.h>";
    let folders = [&*sdk.join("include"), Path::new(env!("DCAP_INCLUDE"))];
    let intel = builder(&project, source, &folders).clang_arg("-xc++").allowlist_item("sgx_.*");
    project.write("src/intel.rs", intel.generate().unwrap().to_string());

    let read = |file| fs::read_to_string(repository().join("host/quote/src").join(file)).unwrap();
    let (sys, statuses, mut checks) =
        (read("intel/sys.rs"), read("status.rs"), QUOTING_CHECKS.to_owned());
    let mut counts = [0; 3];
    for line in sys.lines().map(str::trim) {
        if let Some((name, symbol)) =
            line.strip_prefix("pub const ").and_then(|it| it.split_once(": &str = "))
        {
            let alias = String::from_iter(
                name.split('_').map(|word| word[..1].to_owned() + &word[1..].to_lowercase()),
            );
            writeln!(checks, "const _: sys::{alias} = intel::{}", symbol.replace('"', "")).unwrap();
            counts[0] += 1;
        } else if let Some((field, _)) =
            line.strip_prefix("pub ").and_then(|it| it.split_once(": "))
        {
            // Intel's version is in a union that has no name.
            if !field.contains(' ') && field != "version" {
                let [ours, intel] = ["ours::Collateral", "intel::sgx_ql_qve_collateral_t"];
                writeln!(checks, "const _: () = {{ assert!(offset_of!({ours}, {field}) == offset_of!({intel}, {field})); \
                    fn same(a: {ours}, b: {intel}) {{ [a.{field}, b.{field}]; }} }};").unwrap();
                counts[1] += 1;
            }
        }
    }
    for status in statuses
        .split([',', '\n'])
        .map(str::trim)
        .filter(|it| it.starts_with("SGX_QL_") && it.contains(" = "))
    {
        writeln!(checks, "const _: () = assert!(intel::{});", status.replace(" = ", " == "))
            .unwrap();
        counts[2] += 1;
    }
    assert!(counts[..2] == [5, 15] && counts[2] > 40, "{counts:?}");
    let with_intels_types = |sys: &str| {
        let types = [
            ("TargetInfo)", "sgx_target_info_t)"),
            ("Report,", "sgx_report_t,"),
            ("Collateral)", "sgx_ql_qve_collateral_t)"),
        ];
        types.iter().fold(sys.to_owned(), |sys, (ours, intel)| {
            sys.replace(&format!(" {ours}"), &format!(" crate::intel::{intel}"))
        })
    };
    project.write("src/lib.rs", &checks);
    project.write("src/ours.rs", &sys);
    project.write("src/sys.rs", with_intels_types(&sys));
    let check = || project.command(Command::new(env!("CARGO")), "build");
    check().succeeds();

    project.write("src/sys.rs", with_intels_types(&sys.replace("u16", "u32")));
    assert_has(&check().fails(), "mismatched types");
}

fn generate(project: &Project, source: &str, folders: &[&Path]) -> String {
    builder(project, source, folders).generate().unwrap().to_string()
}

fn builder(project: &Project, source: &str, folders: &[&Path]) -> bindgen::Builder {
    bindgen::builder()
        .header(project.write("wrapper.h", source).to_str().unwrap())
        .clang_args(folders.iter().map(|folder| format!("-I{}", folder.display())))
        // Otherwise clang's own idea of `malloc` replaces the header's.
        .clang_arg("-fno-builtin")
        .enable_function_attribute_detection()
        .prepend_enum_name(false)
        .generate_comments(false)
        .layout_tests(false)
        .formatter(bindgen::Formatter::None)
}

/// All the Rust under `folder`, without its comments.
fn sources(folder: &Path) -> String {
    let text = |path: &Path| match path.is_dir() {
        true => sources(path),
        false => fs::read_to_string(path).unwrap(),
    };
    let all: String = fs::read_dir(folder).unwrap().map(|it| text(&it.unwrap().path())).collect();
    Vec::from_iter(all.lines().filter(|line| !line.trim_start().starts_with("//"))).join("\n")
}

/// The functions that `source` imports from C or exports to it, each from `fn` on.
fn signatures(source: &str) -> Vec<&str> {
    let blocks = source.split("extern \"C\" {").skip(1).filter_map(|rest| rest.split('}').next());
    let exports = source.split("#[no_mangle]").skip(1).filter_map(|rest| rest.split('{').next());
    let items = blocks.flat_map(|block| block.split(";\n")).chain(exports);
    items.filter_map(|item| Some(item[item.find("fn ")?..].trim())).collect()
}
