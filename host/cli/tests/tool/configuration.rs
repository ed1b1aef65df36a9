//! Cargo's configuration applies to the enclave as it does to the host, or is refused by name.

use std::fs;

use crate::project::Project;
use crate::run::{assert_has, Run};
use crate::sample::{self, Loaded, INCREMENT};

/// What a crate can tell of how it was compiled, as bits.
const BITS: &str = r#"
#[allow(unexpected_cfgs)]
pub const BITS: u64 = cfg!(debug_assertions) as u64 | (cfg!(from_config) as u64) << 1
    | (option_env!("FROM_CONFIG").is_some() as u64) << 2;"#;

const PROFILES: &str = "
[profile.base]
inherits = 'release'
lto = false
overflow-checks = true
[profile.base.package.'*']
overflow-checks = false
debug-assertions = false
[profile.shipped]
inherits = 'base'
[profile.shipped.package.'named@0.0.0']
debug-assertions = true";

/// The host is built from `app`, so cargo reads this and would not from the workspace's root.
const CONFIG: &str = "
[build]
target = 'x86_64-unknown-linux-gnu'
rustflags = ['--cfg', 'from_config']
[env]
FROM_CONFIG = 'yes'
[source]
crates-io.replace-with = 'here'
here.directory = '../vendor'";

/// One build, because a new profile or flag compiles every dependency again.
#[test]
#[cfg_attr(not(sgx_sdk), ignore = "needs SGX_SDK")]
fn profiles_flags_patches_and_vendored_sources_reach_the_enclave() {
    with_simulator!();
    let project = Project::new("tuned");
    let runtime = project.path_of("enclave");
    project.configure(&format!(
        "named.path = '../named'\npatched = '=0.0.0'\n[dev-dependencies]\ntuned-app.path = 'app'\n\
         fastsgx-enclave = {{ path = {runtime}, features = ['links'] }}\n\
         [patch.crates-io]\npatched.path = '../patched'\n{PROFILES}"
    ));
    // They lie outside the workspace, so they are no members.
    for name in ["named", "patched"] {
        let manifest = format!("[package]\nname = '{name}'\nedition = '2021'");
        project.write(&format!("../{name}/Cargo.toml"), manifest);
        project.write(&format!("../{name}/src/lib.rs"), format!("#![no_std]{BITS}"));
    }
    let source = sample::SOURCE.replace("message.word + 1", "ALL");
    let source = source.replace("is {}\", message.word", "is {}\", message.word - 1235");
    let all = "pub const ALL: u64 = BITS << 8 | named::BITS << 4 | patched::BITS;";
    project.write("src/lib.rs", format!("{source}{BITS}{all}"));
    project.write(
        "app/Cargo.toml",
        "[package]\nname = 'tuned-app'\nedition = '2021'\n[dependencies]\ntuned.path = '..'",
    );
    project.write("app/src/main.rs", r#"fn main() { println!("bits {:x}", tuned::ALL) }"#);
    project.write("app/.cargo/config.toml", CONFIG);
    project.run("cargo vendor -q");

    let target_dir = format!("build.target-dir={:?}", project.target);
    let mut run = project.tool("run --frozen --profile shipped --config");
    run.arg(target_dir).current_dir(project.root.join("app")).env_remove("CARGO_TARGET_DIR");
    // With an empty home, cargo has no packages but the vendored ones.
    run.env("CARGO_HOME", project.root.join("home"));
    run.env("CARGO_PROFILE_SHIPPED_DEBUG_ASSERTIONS", "true");
    let output = run.env_remove("RUSTFLAGS").succeeds();
    assert_has(&output, "bits 776");
    assert!(!output.contains("did not match"), "{output}");

    let folder = "x86_64-unknown-linux-gnu/shipped";
    assert!(project.target.join(folder).join("tuned-app").exists());
    let loaded = Loaded::new(&project.image(folder, "sim")).unwrap();
    assert_eq!(loaded.ask(INCREMENT, 0), 0x776);
    assert_has(&loaded.panic(), "attempt to subtract with overflow");
}

#[test]
#[cfg_attr(not(sgx_sdk), ignore = "needs SGX_SDK")]
fn what_an_enclave_cannot_honour_is_refused_by_name() {
    with_simulator!();
    let project = Project::new("mistuned");
    let mut covered = project.tool("build");
    covered.env("RUSTFLAGS", "-C instrument-coverage").env("LLVM_PROFILE_FILE", "/dev/null");
    covered.refuses("`instrument-coverage`", "remove it from RUSTFLAGS");
    let mut musl = project.tool("build --target x86_64-unknown-linux-musl");
    musl.refuses("for x86_64-unknown-linux-musl", "to x86_64-unknown-linux-gnu");
    assert_has(&project.tool("build --profile absent").fails(), "profile `absent` is not defined");
}

#[test]
#[cfg_attr(not(sgx_sdk), ignore = "needs SGX_SDK")]
fn a_locked_or_vendored_build_uses_only_the_packages_that_it_was_given() {
    with_simulator!();
    let project = Project::new("vendored");
    let lock = || fs::read(project.root.join("Cargo.lock")).unwrap();
    let before = lock();
    assert_has(&project.tool("build --locked").fails(), "--locked");
    assert_eq!(lock(), before);

    // The lock file now has the trusted crate's dependencies, and not those of our runtime.
    project.run("cargo vendor -q");
    let advice =
        "add fastsgx-enclave with its `links` feature to the `[dev-dependencies]` of vendored";
    project.tool("build --frozen").refuses("the enclave needs aegis", advice);
    let replaced = "source.crates-io.replace-with = 'here'\nsource.here.directory = 'vendor'";
    let config = project.write(".cargo/config.toml", replaced);
    project.tool("build").refuses("if yours are vendored", advice);

    fs::remove_file(config).unwrap();
    let runtime = project.path_of("enclave");
    let runtime = format!("fastsgx-enclave = {{ path = {runtime}, features = ['links'] }}");
    project.configure(&format!("[dev-dependencies]\n{runtime}"));
    project.tool("build").succeeds();
    assert_has(&project.tool("build --frozen").succeeds(), "Fresh");
}
