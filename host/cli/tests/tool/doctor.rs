//! `doctor`, whose exit status follows the mode.

use std::env;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use fastsgx_host::sgx::open_device;

use crate::project::Project;
use crate::run::{assert_has, tool, Run};

fn line<'a>(report: &'a str, check: &str) -> &'a str {
    report.lines().find(|line| line.starts_with(check)).expect(report)
}

#[test]
#[cfg_attr(not(sgx_sdk), ignore = "needs SGX_SDK")]
fn the_simulator_needs_the_sdk_and_the_tools_and_no_hardware() {
    with_simulator!();
    let project = Project::new("doctored");
    let report = project.tool("doctor").env_remove("LD_LIBRARY_PATH").succeeds();
    assert_has(line(&report, "enclave"), "ok       one was built, signed, loaded and called");
    assert_has(&report, "Ready for SGX simulation");
    assert!(!report.contains("mend") && !report.contains("SGX_MODE=SIM"), "{report}");

    let empty = tempfile::tempdir().unwrap();
    let report = tool().arg("doctor").env("PATH", empty.path()).fails();
    assert_has(line(&report, "cc"), "install the build-essential package");
    assert_has(&report, "mend: cc, openssl.");

    // This passes for a compiler until it is used.
    let cc = project.write("bin/cc", "#!/bin/sh\ntest \"$1\" = --version");
    fs::set_permissions(&cc, Permissions::from_mode(0o755)).unwrap();
    let path = format!("{}:{}", cc.parent().unwrap().display(), env::var("PATH").unwrap());
    let report = project.tool("doctor").env("PATH", path).fails();
    assert_has(line(&report, "enclave"), "FAILED");
    assert_has(&report, "mend: enclave.");
}

#[test]
fn a_missing_sdk_fails_every_mode_but_the_embedded_one() {
    let empty = tempfile::tempdir().unwrap();
    for (mode, verdict) in [("SIM", "FAILED"), ("HW", "FAILED"), ("", "missing")] {
        let mut doctor = tool();
        doctor.arg("doctor").env("SGX_SDK", empty.path()).env("SGX_MODE", mode);
        let (succeeded, report) = doctor.finish();
        assert_eq!(succeeded, mode.is_empty(), "{report}");
        assert_has(line(&report, "SDK"), verdict);
        assert_has(line(&report, "SDK"), "set it to the SDK's `sgxsdk` folder");
    }
}

#[test]
fn hardware_is_told_whether_there_is_a_device() {
    let empty = tempfile::tempdir().unwrap();
    let report = tool().arg("doctor").env("SGX_MODE", "HW").env("SGX_SDK", empty.path()).fails();
    let is_missing = open_device().is_err_and(|error| error.kind() == std::io::ErrorKind::NotFound);
    let finding = "FAILED   there is no /dev/sgx_enclave; use Linux 5.11";
    assert_eq!(line(&report, "device").contains(finding), is_missing, "{report}");
    let lacks_library = line(&report, "DCAP").contains("install Intel's package `libsgx-dcap-");
    assert_eq!(
        lacks_library,
        fastsgx_host_quote::__private::Libraries::open().is_err(),
        "{report}"
    );
    let lacks_device = line(&report, "provision").contains("there is no /dev/sgx_provision");
    assert_eq!(lacks_device, !std::path::Path::new("/dev/sgx_provision").exists(), "{report}");
    let verdict = line(&report, "Not ready for SGX hardware");
    assert_eq!(verdict.contains("device, permissions, loader"), is_missing, "{report}");
}
