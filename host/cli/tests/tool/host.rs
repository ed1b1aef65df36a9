//! A host program beside its enclave: what it holds, and how it finds the image.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::project::Project;
use crate::run::{assert_has, Run};
use crate::sample::{self, SECRET};

const MAIN: &str = r#"
fn main() -> Result<(), Box<dyn std::error::Error>> {
    let runtime = fastsgx_host::Runtime::from_env()?;
    let enclave = runtime.load(&hosted::ENCLAVE)?;
    enclave.new_worker()?;
    let mut me = runtime.worker()?;
    me.send(enclave.id(), 1, 41)?;
    let answer = me.recv(fastsgx::Filter::ANY)?.word;
    println!("{answer} for {:?}", std::env::args().skip(1).collect::<Vec<_>>());
    Ok(())
}"#;

fn holds_trusted_code(file: &Path) -> bool {
    fs::read(file).unwrap().windows(SECRET.len()).any(|window| window == SECRET.as_bytes())
}

/// One test, because compiling a host takes longer than all else here.
#[test]
#[cfg_attr(not(sgx_sdk), ignore = "needs SGX_SDK")]
fn a_host_holds_no_trusted_code_and_runs_only_an_image_that_is_its_own_and_current() {
    with_simulator!();
    let project = Project::new("hosted");
    project.configure("[dev-dependencies]\napp.path = 'app'");
    let (fastsgx, host) = (project.path_of("crates/fastsgx"), project.path_of("host/runtime"));
    let manifest = format!(
        "[package]\nname = 'app'\nedition = '2021'\n[dependencies]\nhosted.path = '..'\n\
         fastsgx.path = {fastsgx}\nfastsgx-host = {{ path = {host}, default-features = false }}"
    );
    project.write("app/Cargo.toml", manifest);
    project.write("app/src/main.rs", MAIN);
    let output = project.tool("run -p app -- --key k").succeeds();
    assert_has(&output, r#"42 for ["--key", "k"]"#);
    let (built, image) = (project.target.join("debug/app"), project.image("debug", "sim"));
    assert!(holds_trusted_code(&image) && !holds_trusted_code(&built));

    let program = |path: &Path| {
        let mut program = Command::new(path);
        program.env("SGX_MODE", "SIM").env_remove("FASTSGX_ENCLAVES");
        program
    };
    assert_has(&program(&built).succeeds(), "42");
    program(&built).env_remove("SGX_MODE").refuses("without the embedded", "set SGX_MODE");
    program(&built).env("SGX_MODE", "HW").refuses("built for SGX simulation", "SGX_MODE=SIM");
    program(&built).env_remove("LD_LIBRARY_PATH").refuses("SGX simulator", "its `environment`");

    let deployed = project.root.join("app/deployed");
    Command::new("cp").arg(&built).arg(&deployed).succeeds();
    program(&deployed).refuses("hosted.signed.so does not exist", "cargo fastsgx build");
    let place = "app/enclaves/sim/hosted.signed.so";
    project.write(place, fs::read(Project::new("stranger").build()).unwrap());
    program(&deployed).refuses("it is stranger 1.0.0 and not hosted 1.0.0", "cargo fastsgx build");
    let folder = project.target.join("debug/enclaves");
    assert_has(&program(&deployed).env("FASTSGX_ENCLAVES", folder).succeeds(), "42");
    project.write(place, fs::read(&image).unwrap());

    project.write("src/lib.rs", sample::SOURCE.replace("word + 1", "word + 2"));
    program(&built).refuses("src/lib.rs has changed", "cargo fastsgx build");
    assert_has(&program(&deployed).succeeds(), "42");

    let mut embedded = project.tool("run -p app --features fastsgx-host/embedded");
    assert_has(&embedded.env_remove("SGX_MODE").succeeds(), "43");
    assert!(holds_trusted_code(&built));
}

#[test]
fn only_the_users_own_manifest_turns_the_embedded_back_end_on() {
    let mut tree = Command::new(env!("CARGO"));
    tree.args(["tree", "--offline", "--edges=normal", "--format={p} {f}"]);
    let crates = tree.args(["--package=fastsgx-host-io", "--package=cargo-fastsgx"]).succeeds();
    assert_has(&crates, "fastsgx-host v");
    assert!(
        !crates.lines().any(|line| line.contains("fastsgx") && line.contains("embedded")),
        "{crates}"
    );
}
