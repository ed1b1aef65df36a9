//! What a build makes, and when it makes it again.

use std::fs;
use std::os::unix::fs::MetadataExt;

use crate::project::{repository, Project};
use crate::run::{assert_has, dump, mrenclave, Run};
use crate::sample::{self, assert_runs, Loaded, INCREMENT};

#[test]
#[cfg_attr(not(sgx_sdk), ignore = "needs SGX_SDK")]
fn echo_is_small_and_has_one_mrenclave_wherever_it_is_built() {
    // The sample's manifest turns optimization off.
    const RELEASE: &str = "build --release --config profile.release.opt-level=3";
    let sdk = with_simulator!();
    let source = fs::read(repository().join("examples/echo/enclave/src/lib.rs")).unwrap();
    let plain = Project::new("twin");
    let odd = Project::in_folder("twin", "Zoë's \"café\", $HOME/a b").isolated();
    let [first, second] = [&plain, &odd].map(|project| {
        project.write("src/lib.rs", &source);
        project.tool(RELEASE).succeeds()
    });
    assert_eq!(mrenclave(&first), mrenclave(&second));

    let image = odd.image("release", "sim");
    let dump = dump(&sdk, &image);
    let words = dump.split_once("enclave_hash.m:").unwrap().1.split_whitespace();
    let hash: String = words.take(32).map(|byte| byte.trim_start_matches("0x")).collect();
    assert_eq!(mrenclave(&second), hash);
    assert!(fs::metadata(&image).unwrap().len() < 1 << 20);
    assert_runs(&image);
    assert_has(&odd.tool(RELEASE).succeeds(), "Fresh");
}

#[test]
#[cfg_attr(not(sgx_sdk), ignore = "needs SGX_SDK")]
fn only_a_changed_source_or_setting_or_a_lost_image_links_again() {
    with_simulator!();
    let project = Project::new("rebuilt");
    let image = project.image("debug", "sim");
    let identity = || fs::metadata(&image).map(|it| (it.ino(), it.modified().unwrap())).unwrap();
    let link = || {
        let output = project.tool("build").succeeds();
        assert_has(&output, "Linking");
        mrenclave(&output).to_owned()
    };
    let (first, before) = (link(), identity());
    let again = project.tool("build").succeeds();
    assert!(!again.contains("Linking") && !again.contains("Compiling"), "{again}");
    assert_eq!((mrenclave(&again), identity()), (&*first, before));

    project.write("src/lib.rs", sample::SOURCE.replace("word + 1", "word + 2"));
    let second = link();
    assert_ne!(first, second);
    assert_eq!(Loaded::new(&image).unwrap().ask(INCREMENT, 40), 42);

    project.set("stack = '512k'");
    let third = link();
    assert_ne!(second, third);
    fs::remove_file(&image).unwrap();
    assert_eq!(link(), third);
}

#[test]
#[cfg_attr(not(sgx_sdk), ignore = "needs SGX_SDK")]
fn a_crate_that_pulls_in_std_is_told_which_one_did() {
    with_simulator!();
    let project = Project::new("needs-std");
    project.write("src/lib.rs", sample::SOURCE.replace("#![no_std]", ""));
    project.tool("build").refuses("needs-std uses `std`", "#![no_std]");

    project.configure("middle.path = 'middle'");
    project.write("src/lib.rs", format!("{}pub use middle;", sample::SOURCE));
    let package = |name| format!("[package]\nname = '{name}'\nedition = '2021'\n");
    project
        .write("middle/Cargo.toml", package("middle") + "[dependencies]\nlog-it.path = '../log'");
    project.write("middle/src/lib.rs", "#![no_std]\npub use log_it;");
    project.write("log/Cargo.toml", package("log-it"));
    project.write("log/src/lib.rs", "pub fn log() { println!() }");
    project.tool("build").refuses("pulls in `std` through `log_it`", "default-features = false");
}

#[test]
fn a_missing_sdk_and_an_unknown_mode_are_explained() {
    let project = Project::new("lost");
    project.tool("build").env("SGX_SDK", &project.root).refuses("names no SDK", "set it to");
    project.tool("build").env("SGX_MODE", "SIMM").refuses("SGX_MODE is \"SIMM\"", "HW or SIM");
    project.tool("material").env_remove("SGX_MODE").refuses("SGX_MODE is unset", "HW or SIM");
}

#[test]
#[cfg_attr(not(sgx_sdk), ignore = "needs SGX_SDK")]
fn cfg_options_reach_the_enclave_and_so_does_the_portable_curve() {
    with_simulator!();
    let project = Project::new("configured");
    let needs = r#"#[allow(unexpected_cfgs)] const _: () =
        assert!(cfg!(all(plain, key = "value", curve25519_dalek_backend = "serial")));"#;
    let source =
        crate::sample::SOURCE.replace("fn serve", "#[cfg(panic = \"abort\")] NEEDS fn serve");
    project.write("src/lib.rs", source.replace("NEEDS", needs));
    project.set(r#"cfg = ['plain', 'key="value"']"#);
    crate::sample::assert_runs(&project.build());
}
