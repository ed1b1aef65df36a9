//! `deploy`, and the program that it gathers.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::project::Project;
use crate::run::{assert_has, identity, Run};

/// As a service manager starts it.
fn service(program: &Path) -> Command {
    let mut command = Command::new(program);
    command.env_clear().current_dir("/");
    command
}

/// It gets as far as hardware allows: to the answer, or else to the device, past finding its image.
#[track_caller]
fn assert_uses_hardware(program: &Path) {
    let (ran, output) = service(program).finish();
    assert_has(&output, if ran { "42 (SGX hardware)" } else { "could not open the SGX device" });
}

/// One test, because compiling a host takes longer than all else here.
#[test]
#[cfg_attr(not(sgx_sdk), ignore = "needs SGX_SDK")]
fn a_deployed_program_has_its_own_images_and_never_runs_unprotected() {
    with_simulator!();
    let project = Project::generated("shipped", "a folder");
    project.prepare_for_production();
    project.run("cp -R enclave spy");
    project.edit("spy/Cargo.toml", "shipped-enclave", "shipped-spy");
    project.edit(
        "Cargo.toml",
        "[workspace]",
        "[dev-dependencies]\nshipped-spy.path = 'spy'\n[workspace]",
    );
    let deploy = |rest: &str| {
        let mut tool = project.tool(&format!("deploy --profile dev {rest}"));
        tool.env_remove("SGX_MODE");
        tool
    };
    let (program, built) = (project.root.join("out/shipped"), project.target.join("debug/shipped"));
    deploy("--out out").refuses("needs a signing key", "--key FILE");
    deploy("--out out --key key.pem").env("SGX_MODE", "SIM").refuses("protects nothing", "HW");
    deploy("--out key.pem --key key.pem").refuses("is not a folder", "another path");
    assert!(!project.root.join("out").exists());

    let data = project.write("out/key.sealed", "mine");
    deploy("--out out --key key.pem").succeeds();
    let mut files: Vec<_> = project.run("find out -type f").lines().map(String::from).collect();
    files.sort();
    let [json, image] = ["identity.json", "signed.so"]
        .map(|extension| format!("out/enclaves/hw/shipped-enclave.{extension}"));
    assert_eq!(files, [&json, &image, "out/key.sealed", "out/shipped"]);
    assert_eq!(identity(&project.root.join(&image))["debug"], false);
    assert_uses_hardware(&program);
    assert_has(
        &service(&program).env("SGX_MODE", "SIM").fails(),
        "was built for SGX hardware, and refuses",
    );
    deploy("--out out --debug-enclave").refuses("a debug image would replace", "another folder");
    let (manifest, released) = ("enclave/Cargo.toml", fs::read(project.root.join(&image)).unwrap());
    project.run("openssl genrsa -3 -out other.pem 3072");
    deploy("--out out --key other.pem").refuses("was signed with another key", "give the data up");
    project.edit(manifest, "\nproduct-id = ", "\nproduct-id = 0 # was ");
    deploy("--out out --key key.pem").refuses("has `product-id = ", "give the data up");
    assert_eq!(fs::read(project.root.join(&image)).unwrap(), released);
    project.edit(manifest, "\nproduct-id = 0 # was ", "\nsecurity-version = 2\nproduct-id = ");
    deploy("--out out --key key.pem").succeeds();
    project.edit(manifest, "security-version = 2", "security-version = 1");
    deploy("--out out --key key.pem").refuses("has `security-version = 2`", "give the data up");
    project.edit(manifest, "security-version = 1", "security-version = 3");
    deploy("--out out --key key.pem").succeeds();

    // Cargo alone replaces the program with one that is not tied to hardware.
    let mut plain = project.command(Command::new("cargo"), "run");
    assert_has(&plain.env_remove("SGX_MODE").succeeds(), "42 (embedded)");
    Command::new("cp").arg(&built).arg(&program).succeeds();
    for replaced in [&built, &program] {
        assert_has(&service(replaced).fails(), "this program would run unprotected");
    }
    for variable in ["FASTSGX_ENCLAVES", "CARGO_MANIFEST_DIR"] {
        assert_has(&service(&program).env(variable, "/stale").fails(), "would run unprotected");
    }
    // The image is still that of this build, so no key is needed.
    deploy("--out out").succeeds();
    assert_uses_hardware(&program);
    assert_eq!(fs::read_to_string(data).unwrap(), "mine");

    project.write("src/bin/bystander.rs", "fn main() {}");
    deploy("--out out").refuses("several programs (bystander, shipped)", "--bin NAME");
    deploy("--out out --bin bystander").refuses("is not tied to hardware", "fastsgx-host");
}
