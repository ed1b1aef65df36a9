//! A user's project in a temporary folder.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::run::{tool, Run};
use crate::sample;

pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize().unwrap()
}

pub struct Project {
    /// Unique among the tests, since they share a target folder to save compiling.
    name: &'static str,
    pub root: PathBuf,
    pub target: PathBuf,
    /// The checkout that it takes our crates from.
    pub ours: PathBuf,
    folder: TempDir,
}

impl Project {
    /// A workspace whose root is the sample trusted crate.
    pub fn new(name: &'static str) -> Self {
        Self::in_folder(name, "project")
    }

    pub fn in_folder(name: &'static str, path: &str) -> Self {
        let project = Self::empty(name, path);
        project.configure("");
        project.write("src/lib.rs", sample::SOURCE);
        project
    }

    /// As [`new`](Self::new), with a `product-id` and the production key `key.pem`.
    pub fn for_production(name: &'static str) -> Self {
        let project = Self::new(name);
        project.set("product-id = 1");
        project.prepare_for_production();
        project
    }

    /// Makes `key.pem` and `public.pem`, and removes the production images of an earlier run.
    pub fn prepare_for_production(&self) {
        self.run("openssl genrsa -3 -out key.pem 3072");
        self.run("openssl pkey -in key.pem -pubout -out public.pem");
        for place in ["debug/enclaves/sim", "debug/enclaves/hw", "release/enclaves/hw"] {
            let files = fs::read_dir(self.target.join(place)).into_iter().flatten().flatten();
            for file in files.filter(|it| it.file_name().to_string_lossy().starts_with(self.name)) {
                fs::remove_file(file.path()).unwrap();
            }
        }
    }

    /// Replaces the first `old` in a file.
    pub fn edit(&self, file: &str, old: &str, new: &str) {
        let text = fs::read_to_string(self.root.join(file)).unwrap();
        assert!(text.contains(old), "{text}");
        self.write(file, text.replacen(old, new, 1));
    }

    /// What `cargo fastsgx new` makes, in a folder named `parent`.
    pub fn generated(name: &'static str, parent: &str) -> Self {
        let project = Self::empty(name, &format!("{parent}/{name}"));
        tool().arg("new").arg(&project.root).succeeds();
        project
    }

    /// Only our lock file, so that no test needs the network.
    fn empty(name: &'static str, path: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("projects");
        let project =
            Self { name, root: folder.path().join(path), target, ours: repository(), folder };
        project.write("Cargo.lock", fs::read(project.ours.join("Cargo.lock")).unwrap());
        project
    }

    /// Gives the project a copy of our trusted crates, and a target folder, beside it.
    pub fn isolated(mut self) -> Self {
        let copy = self.root.with_file_name("fastsgx");
        fs::create_dir(&copy).unwrap();
        let mut cp = Command::new("cp");
        cp.current_dir(&self.ours).args(["-r", "Cargo.toml", "crates", "enclave"]);
        cp.arg(&copy).succeeds();
        (self.ours, self.target) = (copy, self.root.with_file_name("target"));
        self.configure("");
        self
    }

    /// A path within our crates, as a TOML string.
    pub fn path_of(&self, folder: &str) -> toml::Value {
        self.ours.join(folder).to_str().unwrap().into()
    }

    /// Writes the manifest, with `rest` after the last of its dependencies.
    pub fn configure(&self, rest: &str) {
        let (name, fastsgx) = (self.name, self.path_of("crates/fastsgx"));
        let manifest = format!(
            "[package]\nname = '{name}'\nversion = '1.0.0'\nedition = '2021'\n[workspace]\n\
             [profile.dev]\ndebug = false\nincremental = false\n[profile.release]\nopt-level = 0\n\
             [dependencies]\nfastsgx.path = {fastsgx}\n{rest}\n"
        );
        self.write("Cargo.toml", manifest);
    }

    pub fn set(&self, settings: &str) {
        self.configure(&format!("[package.metadata.fastsgx]\n{settings}"));
    }

    pub fn write(&self, file: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.root.join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }

    /// Runs `program` in the project, with the words of `line`.
    pub fn command(&self, mut program: Command, line: &str) -> Command {
        program.args(line.split(' ')).current_dir(&self.root);
        program.env("CARGO_TARGET_DIR", &self.target).env("CARGO_NET_OFFLINE", "true");
        program.env("CARGO_TERM_COLOR", "never").env("GIT_CEILING_DIRECTORIES", self.folder.path());
        program.env("XDG_DATA_HOME", self.folder.path().join("data"));
        program
    }

    pub fn tool(&self, line: &str) -> Command {
        self.command(tool(), line)
    }

    /// Runs a line of another program, which must succeed.
    pub fn run(&self, line: &str) -> String {
        let (program, line) = line.split_once(' ').unwrap();
        self.command(Command::new(program), line).succeeds()
    }

    pub fn image(&self, profile: &str, mode: &str) -> PathBuf {
        self.target.join(format!("{profile}/enclaves/{mode}/{}.signed.so", self.name))
    }

    /// Where a build puts the debug key that all projects share.
    pub fn public_debug_key(&self) -> PathBuf {
        self.target.join("fastsgx/public-debug-key.pem")
    }

    /// Builds for the simulator, and returns the image.
    pub fn build(&self) -> PathBuf {
        self.tool("build").succeeds();
        self.image("debug", "sim")
    }
}
