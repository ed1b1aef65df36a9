//! What keeps a release from being a debug enclave, or from becoming one.

use std::fs;
use std::process::Command;

use crate::project::Project;
use crate::run::{assert_has, identity, Run};
use crate::sample::{self, Loaded, SECRET};

fn on_hardware(project: &Project, line: &str) -> Command {
    let mut tool = project.tool(line);
    tool.env("SGX_MODE", "HW");
    tool
}

#[test]
#[cfg_attr(not(sgx_sdk), ignore = "needs SGX_SDK")]
fn a_release_for_hardware_is_a_debug_enclave_only_on_request_and_needs_no_key_once_signed() {
    with_simulator!();
    let project = Project::for_production("released");
    let image = project.image("release", "hw");
    let refuses_all = || {
        for line in ["build --release", "run -r", "test --profile=release", "bench"] {
            on_hardware(&project, line).refuses("needs a signing key", "`--debug-enclave`");
        }
    };
    refuses_all();
    on_hardware(&project, "build --release --debug-enclave").succeeds();
    assert_eq!(identity(&image)["debug"], true);
    refuses_all();

    on_hardware(&project, "build --release --key key.pem").succeeds();
    assert_eq!(identity(&image)["debug"], false);
    let signed = fs::read(&image).unwrap();
    assert_has(&on_hardware(&project, "build --release").succeeds(), "for production");
    // MRENCLAVE does not cover this.
    project.set("product-id = 1\nsecurity-version = 1");
    on_hardware(&project, "build --release").refuses("not a production image of this", "--key");
    assert!(fs::read(&image).unwrap() == signed);
}

#[test]
#[cfg_attr(not(sgx_sdk), ignore = "needs SGX_SDK")]
fn no_command_replaces_a_production_image_with_a_debug_one() {
    with_simulator!();
    let project = Project::for_production("retained");
    let main = r#"fn main() { println!("in <{}>", std::env::var("FASTSGX_ENCLAVES").unwrap()) }"#;
    project.write("src/main.rs", main);
    project.tool("build --key key.pem").succeeds();
    let image = project.image("debug", "sim");
    let files = || (fs::read(&image).unwrap(), identity(&image));
    let signed = files();

    for line in ["build", "build --debug-enclave"] {
        project.tool(line).refuses("a debug image would replace", "or delete it");
    }
    for line in ["test --no-run --lib", "bench --no-run --lib --profile dev", "material"] {
        project.tool(line).succeeds();
    }
    let output = project.tool("run").succeeds();
    assert!(files() == signed);
    let folder = output.split(['<', '>']).nth(1).unwrap();
    let used = format!("{folder}/sim/retained.signed.so");
    assert_has(&Loaded::new(used.as_ref()).unwrap().panic(), SECRET);
}

#[test]
#[cfg_attr(not(sgx_sdk), ignore = "needs SGX_SDK")]
fn every_way_to_sign_for_production_needs_a_product_id_which_may_be_0() {
    with_simulator!();
    let project = Project::for_production("unnumbered");
    project.set("");
    project.write("sig", [7; 384]);
    for line in ["build --key key.pem", "material", "sign --public-key public.pem --signature sig"]
    {
        project.tool(line).refuses("unnumbered has no `product-id`", "`product-id = 0` to keep");
    }
    let unset = identity(&project.build());
    project.set("product-id = 0");
    assert_eq!(identity(&project.build()), unset);
}

#[test]
#[cfg_attr(not(sgx_sdk), ignore = "needs SGX_SDK")]
fn a_signature_finds_its_enclave_among_several() {
    with_simulator!();
    let project = Project::for_production("paired");
    let manifest = fs::read_to_string(project.root.join("Cargo.toml")).unwrap();
    let package = manifest.replace("'paired'", "'paired-too'").replace("[workspace]", "");
    project.write("too/Cargo.toml", package);
    project.write("too/src/lib.rs", sample::SOURCE);
    project.edit("Cargo.toml", "[dependencies]", "[dependencies]\npaired-too.path = 'too'");
    assert_has(&project.tool("material").succeeds(), "both have `product-id = 1`");

    let (first, sign) =
        (project.image("debug", "sim"), "sign --public-key public.pem --signature sig");
    project.write("sig", [7; 384]);
    project.tool(sign).refuses("over any enclave here", "cargo fastsgx material");
    project.write("material", fs::read(first.with_file_name("paired-too.material")).unwrap());
    project.run("openssl dgst -sha256 -sign key.pem -out sig material");
    project.tool(sign).succeeds();
    assert_eq!(identity(&first.with_file_name("paired-too.signed.so"))["debug"], false);
    assert!(!first.exists());
}
