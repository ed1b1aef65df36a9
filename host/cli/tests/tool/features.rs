//! The enclave has the features that the host's build gives its crates.

use crate::project::Project;
use crate::run::{assert_has, Run};
use crate::sample::{self, Loaded, INCREMENT};

/// Each sets one bit of the enclave's answer.
const FEATURES: [&str; 6] = ["login", "strict", "mock", "extra", "rules/loose", "rules/audited"];

const ANSWER: &str = r#"{
    let on = [cfg!(feature = "login"), cfg!(feature = "strict"), cfg!(feature = "mock"),
        cfg!(feature = "extra"), rules::LOOSE, rules::AUDITED];
    on.iter().rev().fold(0, |bits, on| bits << 1 | *on as u64)
}"#;

const RULES: &str = r#"#![cfg_attr(not(any(feature = "std", feature = "files")), no_std)]
pub const LOOSE: bool = cfg!(feature = "loose");
pub const AUDITED: bool = cfg!(feature = "audited");"#;

/// A trusted crate at the root, a crate of `rules` that it uses, and an `app` that renames it.
fn workspace(name: &'static str) -> Project {
    let project = Project::new(name);
    project.configure(
        "rules = { path = 'rules', default-features = false }\n\
         [dev-dependencies]\nfeatured-app.path = 'app'\n\
         [features]\ndefault = ['login']\nlogin = []\nstrict = []\nmock = []\nextra = []",
    );
    project.write("src/lib.rs", sample::SOURCE.replace("message.word + 1", ANSWER));
    project.write(
        "rules/Cargo.toml",
        "[package]\nname = 'rules'\nedition = '2021'\n[features]\ndefault = ['std']\nstd = []\n\
         loose = []\naudited = []\nprinting = ['std']\nfiles = []",
    );
    project.write("rules/src/lib.rs", RULES);
    let trusted = format!("package = '{name}', path = '..', default-features = false");
    let app = format!(
        "[package]\nname = 'featured-app'\nedition = '2021'\n\
         [dependencies]\ninner = {{ {trusted}, features = ['strict'] }}\n\
         rules = {{ path = '../rules', features = ['audited', 'printing'] }}\n\
         [dev-dependencies]\ninner = {{ {trusted}, features = ['mock'] }}\n\
         [features]\nmore = ['inner/extra']"
    );
    project.write("app/Cargo.toml", app);
    project.write("app/src/lib.rs", "");
    project
}

#[test]
#[cfg_attr(not(sgx_sdk), ignore = "needs SGX_SDK")]
fn every_way_to_choose_a_feature_reaches_the_enclave() {
    with_simulator!();
    let project = workspace("featured");
    for (line, expected) in [
        ("build", "login"),
        ("build --no-default-features -Fextra,rules/loose", "extra rules/loose"),
        ("build -p featured-app", "strict rules/audited"),
        ("build -p featured-app --all-features", "strict extra rules/audited"),
        ("test -p featured-app --lib", "strict mock rules/audited"),
    ] {
        let output = project.tool(line).succeeds();
        let bits = Loaded::new(&project.image("debug", "sim")).unwrap().ask(INCREMENT, 0);
        let on = FEATURES.iter().enumerate().filter(|(bit, _)| bits >> bit & 1 == 1);
        assert_eq!(Vec::from_iter(on.map(|(_, name)| *name)).join(" "), expected, "{line}");
        if line.contains("app") {
            assert_has(&output, "rules/printing is off in the enclave, since it turns on `std`");
        }
    }
    let mut needs_std = project.tool("build -p featured-app --features rules/files");
    needs_std.refuses(
        "`std` through `rules`",
        "rules/files), make that feature turn on one named `std`",
    );
}

#[test]
#[cfg_attr(not(sgx_sdk), ignore = "needs SGX_SDK")]
fn a_production_enclave_does_not_get_a_default_feature_that_its_program_turned_off() {
    with_simulator!();
    let project = workspace("shipped");
    let manifest = std::fs::read_to_string(project.root.join("Cargo.toml")).unwrap();
    project.write("Cargo.toml", manifest + "[package.metadata.fastsgx]\nproduct-id = 1");
    for line in ["material -p shipped", "material --workspace"] {
        project.tool(line).refuses("with the features [login", "`-p featured-app`");
    }
    assert_has(&project.tool("material -p featured-app").succeeds(), "Features shipped/strict");
}
