//! A heap policy, from the manifest to the image.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::project::Project;
use crate::run::{assert_advice, assert_has, dump, Run};
use crate::sample::{self, Loaded, ALLOCATE, INCREMENT};

const POLICY: &str = "heap = '64MiB'\nheap-policy = 'on-touch'\nheap-neighbours = 8\n\
                      heap-preallocate = '1MiB'\nheap-lazy-free = '15%'";

/// Answers with the bytes that a static heap has committed, or 0 if there are no stats.
const COMMITTED: &str = "fastsgx_heap::stats().map_or(0, |stats| {
    assert_eq!((stats.commit, stats.transitions), (fastsgx_heap::Commit::Static, 0));
    stats.committed_bytes as u64
})";

fn symbols(image: &Path) -> String {
    Command::new("nm").arg("-C").arg(image).succeeds()
}

#[test]
#[cfg_attr(not(sgx_sdk), ignore = "needs SGX_SDK")]
fn in_the_simulator_the_heap_is_static_and_says_so_and_trusted_code_reads_its_stats() {
    with_simulator!();
    let project = Project::new("counted");
    project.write("src/lib.rs", sample::SOURCE.replace("message.word + 1", COMMITTED));
    let dependency = format!("fastsgx-heap.path = {}", project.path_of("crates/heap"));
    project.configure(&format!(
        "{dependency}\n[package.metadata.fastsgx]\n{POLICY}\nheap-sgx2 = true"
    ));
    let output = project.tool("build").succeeds();
    assert_has(&output, "counted: the heap is static, because the simulator lacks SGX2");
    let loaded = Loaded::new(&project.image("debug", "sim")).unwrap();
    assert_eq!(loaded.ask(INCREMENT, 0), 64 << 20);
    let fits = [60 << 20, 64 << 20, 60 << 20].map(|bytes| loaded.ask(ALLOCATE, bytes));
    assert_eq!(fits, [1, 0, 1]);
    drop(loaded);

    project.configure(&dependency);
    assert_eq!(Loaded::new(&project.build()).unwrap().ask(INCREMENT, 0), 0);
}

#[test]
#[cfg_attr(not(sgx_sdk), ignore = "needs SGX_SDK")]
fn only_an_enclave_that_opts_in_links_the_crate_or_needs_sgx2() {
    let sdk = with_simulator!();
    let project = Project::new("growing");
    let image = project.image("debug", "hw");
    let build = |settings: &str| {
        project.set(settings);
        // A build that succeeds has passed the audit.
        let output = project.tool("build").env("SGX_MODE", "HW").succeeds();
        (output, symbols(&image), dump(&sdk, &image).contains("body.misc_select: 0x1\n"))
    };

    let (output, linked, needs_sgx2) = build("");
    let lock = fs::read_to_string(project.target.join("fastsgx/crates/growing/Cargo.lock"));
    assert!(!lock.unwrap().contains("fastsgx-heap"));
    assert!(!output.contains("warning") && !linked.contains("fastsgx_heap") && !needs_sgx2);

    let (output, linked, needs_sgx2) = build(POLICY);
    assert_has(&output, "growing: the heap is static; set `heap-sgx2 = true`");
    assert_has(&linked, "fastsgx_heap::");
    assert!(!linked.contains("fastsgx_heap::sgx2") && !needs_sgx2);

    let (output, linked, needs_sgx2) = build(&format!("{POLICY}\nheap-sgx2 = true"));
    assert_has(&output, "has not yet run on hardware");
    assert_has(&linked, "fastsgx_heap::sgx2::handle");
    assert_has(&linked, "sgx_mm_uncommit");
    assert!(needs_sgx2);
    let signed = fs::read_to_string(project.target.join("fastsgx/debug/hw/growing/config.xml"));
    assert_has(
        &signed.unwrap(),
        "<HeapMaxSize>0x100000</HeapMaxSize>\n  <UserRegionSize>0x4100000<",
    );
}

/// The simulator's loader chooses among an image's metadata as that of an SGX1 machine does.
#[test]
#[cfg_attr(not(sgx_sdk), ignore = "needs SGX_SDK")]
fn an_image_that_needs_sgx2_says_so_where_there_is_none() {
    let sdk = with_simulator!();
    let project = Project::new("demanding");
    project.build();
    let work = project.target.join("fastsgx/debug/sim/demanding");
    let settings = fs::read_to_string(work.join("config.xml")).unwrap();
    let settings = settings.replace("<UserRegionSize>0x0", "<UserRegionSize>0x100000");
    project.write("sgx2.xml", settings.replace("<MiscSelect>0x0", "<MiscSelect>0x1"));
    let line = "sign -config sgx2.xml -out sgx2.so -enclave";
    let mut signer = project.command(Command::new(sdk.join("bin/x64/sgx_sign")), line);
    signer.arg(work.join("enclave.so")).arg("-key").arg(project.public_debug_key()).succeeds();
    let error = Loaded::new(&project.root.join("sgx2.so")).err().expect("it loaded");
    assert_advice(&error.to_string(), "sgx2.so needs SGX2", "`heap-sgx2 = false`");
}
