//! Loading an image by its path, and what is said of one that cannot be loaded.

use std::fs;
use std::path::Path;
use std::process::Command;

use fastsgx::__private::backend::abi::PROTOCOL;
use fastsgx_host::sgx::open_device;
use fastsgx_host::{Backend, Runtime};
use object::{Object, ObjectSection};

use crate::project::Project;
use crate::run::{assert_advice, Run};
use crate::sample::{assert_runs, Loaded, SECRET};

const REBUILD: &str = "run `cargo fastsgx build`";

#[track_caller]
fn assert_refused(image: &Path, problem: &str, remedy: &str) {
    let error = Loaded::new(image).err().expect("it loaded");
    assert_advice(&error.to_string(), problem, remedy);
}

#[test]
#[cfg_attr(not(sgx_sdk), ignore = "needs SGX_SDK")]
fn an_image_loads_from_anywhere_under_any_name_and_stripped() {
    with_simulator!();
    let project = Project::new("moved");
    let copy = project.write("dépôt, 1/an \"enclave\"", fs::read(project.build()).unwrap());
    assert_runs(&copy);
    Command::new("strip").arg(&copy).succeeds();
    assert_runs(&copy);
}

#[test]
#[cfg_attr(not(sgx_sdk), ignore = "needs SGX_SDK")]
fn a_missing_truncated_unsigned_or_foreign_image_gets_its_remedy() {
    with_simulator!();
    let project = Project::new("broken");
    let bytes = fs::read(project.build()).unwrap();
    assert_refused(&project.root.join("gone.so"), "gone.so does not exist", REBUILD);
    assert_refused(&project.root, "is not a file", "check the path");
    for len in [0, 10, 4096, bytes.len() / 2, bytes.len() - 1] {
        assert_refused(&project.write("cut.so", &bytes[..len]), "is truncated", REBUILD);
    }
    let linked = project.target.join("fastsgx/debug/sim/broken/enclave.so");
    assert_refused(&linked, "is not signed", REBUILD);
    assert_refused(Path::new("/bin/sh"), "is not a fastsgx image", "attach!");
}

#[test]
#[cfg_attr(not(sgx_sdk), ignore = "needs SGX_SDK")]
fn an_image_whose_code_or_data_was_altered_is_refused() {
    with_simulator!();
    let project = Project::new("altered");
    let bytes = fs::read(project.build()).unwrap();
    let text = object::File::parse(&*bytes).unwrap().section_by_name(".text").unwrap().file_range();
    let code = text.map(|(start, len)| (start + len - 1) as usize);
    let data = bytes.windows(SECRET.len()).position(|window| window == SECRET.as_bytes());
    for place in [data, code] {
        let mut bytes = bytes.clone();
        bytes[place.unwrap()] ^= 1;
        assert_refused(&project.write("a.so", bytes), "does not match its signature", REBUILD);
    }
}

#[test]
#[cfg_attr(not(sgx_sdk), ignore = "needs SGX_SDK")]
fn an_image_of_the_other_mode_and_a_missing_device_get_their_remedies() {
    with_simulator!();
    let project = Project::new("modal");
    let simulated = project.build();
    project.tool("build").env("SGX_MODE", "HW").succeeds();
    let real = project.image("debug", "hw");
    assert_refused(&real, "was built for SGX hardware", "SGX_MODE=HW");

    let hardware = Runtime::builder().backend(Backend::Hardware).build().unwrap();
    let refusal = |image| hardware.load_path(image).unwrap_err().to_string();
    assert_advice(&refusal(simulated), "was built for SGX simulation", "SGX_MODE=SIM");
    if open_device().is_err() {
        assert_advice(&refusal(real), "could not open the SGX device", "cargo fastsgx doctor");
    }
}

#[test]
#[cfg_attr(not(sgx_sdk), ignore = "needs SGX_SDK")]
fn an_image_of_another_protocol_names_both_versions() {
    with_simulator!();
    let project = Project::new("newer").isolated();
    let abi = project.ours.join("crates/fastsgx/src/protocol/abi.rs");
    let source = fs::read_to_string(&abi).unwrap();
    fs::write(&abi, source.replace(" PROTOCOL: u64 = ", " PROTOCOL: u64 = 100 + ")).unwrap();
    let problem = format!("speaks protocol {} and this program {PROTOCOL}", 100 + PROTOCOL);
    assert_refused(&project.build(), &problem, "one version of fastsgx");
}
