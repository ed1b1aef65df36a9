//! The debug key: it is never lost, and it never signs for production. Sealed data depends on the
//! key through MRSIGNER alone.

#[path = "../../../../crates/attest/src/debug_signer.rs"]
mod known_to_policies;

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::project::Project;
use crate::run::{mrsigner, Run};

const OWN: &str = ".fastsgx/debug-key.pem";

fn signer(project: &Project) -> String {
    mrsigner(&project.tool("build").succeeds()).to_owned()
}

#[track_caller]
fn assert_is_not_for_production(project: &Project, key: &str) {
    // Written anew, so that only the key itself is the same.
    project.run(&format!("openssl pkey -in {key} -out renamed.pem"));
    project.run(&format!("openssl pkey -in {key} -pubout -out half.pem"));
    project.write("sig", [7; 384]);
    for line in ["build --key renamed.pem", "sign --public-key half.pem --signature sig"] {
        project.tool(line).refuses("is the debug key", "cannot sign for production; make one");
    }
}

#[test]
#[cfg_attr(not(sgx_sdk), ignore = "needs SGX_SDK")]
fn a_project_with_no_key_has_the_public_one_which_policies_know() {
    with_simulator!();
    let project = Project::new("keyless");
    assert_eq!(signer(&project), hex::encode(known_to_policies::DEBUG_SIGNER));
    assert!(!project.root.join(".fastsgx").exists());
    project.write("copy.pem", fs::read(project.public_debug_key()).unwrap());
    assert_is_not_for_production(&project, "copy.pem");
}

#[test]
#[cfg_attr(not(sgx_sdk), ignore = "needs SGX_SDK")]
fn a_projects_own_key_outlasts_its_file_in_the_same_folder_and_in_a_clone() {
    with_simulator!();
    let mut project = Project::new("keyed");
    project.write(".fastsgx/.gitignore", "*\n");
    project.run(&format!("openssl genrsa -3 -out {OWN} 3072"));
    let key = fs::read(project.root.join(OWN)).unwrap();
    assert_is_not_for_production(&project, OWN);
    let own = signer(&project);
    assert_ne!(own, hex::encode(known_to_policies::DEBUG_SIGNER));
    let copies = project.root.with_file_name("data/fastsgx/debug-keys");
    assert_eq!(fs::metadata(copies).unwrap().permissions().mode() & 0o077, 0);

    project.run("git init -q");
    project.run("git add Cargo.toml Cargo.lock src");
    project
        .run("git -c user.name=a -c user.email=a@example.com -c commit.gpgsign=false commit -qma");
    project.run("git clean -xdfq");
    assert!(!project.root.join(OWN).exists());
    assert_eq!(signer(&project), own);

    project.run("git clone -q . ../clone");
    project.root.set_file_name("clone");
    assert_eq!(signer(&project), own);
    project.write("copy.pem", key);
    assert_is_not_for_production(&project, "copy.pem");
}
