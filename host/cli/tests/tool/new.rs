//! `cargo fastsgx new`, and the project that it makes.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use fastsgx_host::settings::Settings;

use crate::project::Project;
use crate::run::{assert_has, tool, Run};

fn new(parent: &Path, name: impl AsRef<OsStr>) -> Command {
    let mut command = tool();
    command.current_dir(parent).arg("new").arg(name);
    command
}

fn entries(folder: &Path) -> usize {
    fs::read_dir(folder).unwrap().count()
}

#[test]
fn a_new_project_runs_and_passes_its_test_embedded() {
    let project = Project::generated("First_app-1", "it's a \"$(folder)\" {name} é");
    let cargo =
        |line| project.command(Command::new("cargo"), line).env_remove("SGX_MODE").succeeds();
    let output = cargo("run");
    assert_has(&output, "The total is 42 (embedded)");
    assert!(!output.lines().any(|line| line.starts_with("warning")), "{output}");
    assert_has(&cargo("test"), "each_counter_keeps_its_own_total ... ok");
    // With `--all` it would check this checkout too, on which the project depends by path.
    cargo("fmt --check");

    let manifest = fs::read_to_string(project.root.join("Cargo.toml")).unwrap();
    for table in ["[workspace.metadata.fastsgx]", "[package.metadata.fastsgx]"] {
        project.write("Cargo.toml", format!("{manifest}\n{table}\nsecurity-version = 5"));
        let output = project.command(Command::new("cargo"), "run").env_remove("SGX_MODE").fails();
        assert_has(&output, &format!("First_app-1/Cargo.toml: nothing reads {table} here"));
    }
}

#[test]
fn a_new_projects_test_fails_embedded_if_trusted_code_needs_more_than_its_heap() {
    let project = Project::generated("greedy", "a folder");
    let lib = "enclave/src/lib.rs";
    project.edit(lib, "#![no_std]", "#![no_std]\nextern crate alloc;");
    project.edit(
        lib,
        "self.0 = ",
        "core::hint::black_box(alloc::vec![0_u8; 40 << 20]);\nself.0 = ",
    );
    let mut test = project.command(Command::new("cargo"), "test --test counter");
    let output = test.env_remove("SGX_MODE").fails();
    assert_has(&output, "each_counter_keeps_its_own_total ... FAILED");
    assert_has(&output, "`heap`");
    project.edit("enclave/Cargo.toml", "32MiB", "48MiB");
    test.succeeds();
}

#[test]
#[cfg_attr(not(sgx_sdk), ignore = "needs SGX_SDK")]
fn a_new_project_runs_and_passes_its_test_in_the_simulator() {
    with_simulator!();
    let project = Project::generated("simulated", "a folder");
    assert_has(&project.tool("run").succeeds(), "The total is 42 (SGX simulation)");
    assert_has(&project.tool("test").succeeds(), "each_counter_keeps_its_own_total ... ok");
}

#[test]
fn a_copy_of_the_trusted_crate_is_a_second_enclave_and_can_take_an_extension() {
    let project = Project::generated("twofold", "a folder");
    project.run("cp -R enclave policy");
    project.edit("policy/Cargo.toml", "twofold-enclave", "policy");
    project.edit(
        "policy/Cargo.toml",
        "[dependencies]",
        "[dependencies]\nfastsgx-suvm.workspace = true",
    );
    project.edit("Cargo.toml", "[dependencies]", "[dependencies]\npolicy.path = 'policy'");
    project.edit("src/main.rs", "let counter", "runtime.load(&policy::ENCLAVE)?;\nlet counter");
    project.run("cargo check");
}

#[test]
fn projects_of_one_name_get_product_ids_of_their_own() {
    let product_id = |_| {
        let parent = tempfile::tempdir().unwrap();
        new(parent.path(), "app").succeeds();
        let manifest = fs::read_to_string(parent.path().join("app/enclave/Cargo.toml")).unwrap();
        Settings::from_manifest(&manifest).unwrap().product_id.unwrap()
    };
    // They are random, so two may be equal, but all four are once in 10^14 runs.
    let ids: BTreeSet<u16> = (0..4).map(product_id).collect();
    assert!(ids.len() > 1 && !ids.contains(&0), "{ids:?}");
}

#[test]
fn a_bad_name_is_refused_and_nothing_is_made() {
    let parent = tempfile::tempdir().unwrap();
    let refuses = |name: &OsStr, problem, remedy| new(parent.path(), name).refuses(problem, remedy);
    let long = "a".repeat(65);
    for name in ["1st", "my app", "a.b", "a\"b", "a\nb", "$(id)", "café", "_a", "in/2", &long] {
        refuses(name.as_ref(), "cannot name a package", "starting with a letter");
    }
    refuses(OsStr::from_bytes(b"a\xff"), "cannot name a package", "ASCII");
    for name in ["fastsgx", "fastsgx_host", "enclaves", "deps", "std"] {
        refuses(name.as_ref(), "is taken", "choose another");
    }
    for name in [".", "a/.."] {
        refuses(name.as_ref(), "does not end in a name", "give one");
    }
    assert_eq!(entries(parent.path()), 0);
}

#[test]
fn nothing_is_overwritten_and_a_refusal_writes_nothing() {
    for file in ["app/Cargo.toml", "app/enclave/src/lib.rs", "app/tests", "app"] {
        let parent = tempfile::tempdir().unwrap();
        let path = parent.path().join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, "mine").unwrap();
        new(parent.path(), "app").refuses(&format!("{file} already exists"), "another name");
        assert_eq!(fs::read_to_string(&path).unwrap(), "mine");
        for folder in path.ancestors().skip(1).take_while(|it| it.starts_with(&parent)) {
            assert_eq!(entries(folder), 1, "{}", folder.display());
        }
    }
}

#[test]
fn a_broken_link_is_not_written_through() {
    let parent = tempfile::tempdir().unwrap();
    fs::create_dir(parent.path().join("app")).unwrap();
    symlink("../elsewhere", parent.path().join("app/Cargo.toml")).unwrap();
    new(parent.path(), "app").refuses("Cargo.toml already exists", "move it away");
    assert_eq!(entries(parent.path()), 1);
}

#[test]
fn a_folder_with_other_files_keeps_them() {
    let parent = tempfile::tempdir().unwrap();
    let folder = parent.path().join("app");
    fs::create_dir(&folder).unwrap();
    fs::write(folder.join("README.md"), "mine").unwrap();
    new(parent.path(), "app/").succeeds();
    assert_has(&fs::read_to_string(folder.join("Cargo.toml")).unwrap(), "name = \"app\"");
    assert_eq!(fs::read_to_string(folder.join("README.md")).unwrap(), "mine");
}
