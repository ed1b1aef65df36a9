//! Other people's crates in an enclave: those that work as they are, and those that need an OS.

use std::fmt::Debug;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use tracing::field::Field;
use tracing::{span, Event, Metadata, Subscriber};

use crate::project::Project;
use crate::run::Run;
use crate::sample::{self, Loaded, INCREMENT};

const DEPENDENCIES: &str = "
ahash = { version = '0.8', default-features = false, features = ['runtime-rng'] }
getrandom-2 = { package = 'getrandom', version = '0.2' }
getrandom-3 = { package = 'getrandom', version = '0.3' }
getrandom-4 = { package = 'getrandom', version = '0.4' }
rand = { version = '0.9', default-features = false, features = ['os_rng'] }
sha2 = { version = '0.10', default-features = false }
tracing = { version = '0.1', default-features = false }
uuid = { version = '1', default-features = false, features = ['v4'] }";

const ANSWER: &str = r#"
fn answer(question: u64) -> u64 {
    use {rand::TryRngCore, sha2::Digest};
    let mut bytes = [0; 8];
    match question {
        0 => getrandom_2::getrandom(&mut bytes).unwrap(),
        1 => getrandom_3::fill(&mut bytes).unwrap(),
        2 => getrandom_4::fill(&mut bytes).unwrap(),
        3 => rand::rngs::OsRng.try_fill_bytes(&mut bytes).unwrap(),
        4 => return uuid::Uuid::new_v4().as_u64_pair().0,
        5 => return ahash::RandomState::new().hash_one(1),
        6 => bytes.copy_from_slice(&sha2::Sha256::digest("abc")[..8]),
        _ => {
            tracing::debug!("kept inside");
            tracing::info!(count = 3, "let out");
        }
    }
    u64::from_be_bytes(bytes)
}"#;

#[test]
#[cfg_attr(not(sgx_sdk), ignore = "needs SGX_SDK")]
fn random_numbers_hashes_and_events_need_no_setting() {
    with_simulator!();
    let project = Project::new("popular");
    project.configure(DEPENDENCIES);
    let source = sample::SOURCE.replace("message.word + 1", "answer(message.word)");
    project.write("src/lib.rs", source.replace("start: serve", "start: serve, log: Info") + ANSWER);
    let events = Events::listen();
    // The audit has passed, so nothing in it calls the OS or probes the CPU.
    let image = project.build();
    let [first, second] = [(); 2].map(|()| Loaded::new(&image).unwrap());
    for source in 0..6 {
        assert_ne!(first.ask(INCREMENT, source), second.ask(INCREMENT, source), "{source}");
    }
    // The start of the first example in FIPS 180-4.
    assert_eq!(first.ask(INCREMENT, 6), 0xba78_16bf_8f01_cfea);
    first.ask(INCREMENT, 7);
    // Records arrive in order, so the one that was written first stayed inside.
    assert_eq!(events.recv_timeout(Duration::from_secs(60)).unwrap(), "let out count=3");
}

/// Passes on the text of each event that comes from an enclave.
struct Events(Sender<String>);

impl Events {
    fn listen() -> Receiver<String> {
        let (sender, receiver) = mpsc::channel();
        tracing::subscriber::set_global_default(Self(sender)).unwrap();
        receiver
    }
}

impl Subscriber for Events {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target() == "fastsgx::enclave"
    }

    fn event(&self, event: &Event<'_>) {
        event.record(&mut |field: &Field, value: &dyn Debug| {
            if field.name() == "message" {
                self.0.send(format!("{value:?}")).ok();
            }
        });
    }

    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}

#[test]
#[cfg_attr(not(sgx_sdk), ignore = "needs SGX_SDK")]
fn a_missing_c_function_is_traced_to_its_crate_though_inlined_or_called_from_c() {
    with_simulator!();
    let project = Project::new("needs-libc");
    project.configure("wall-clock.path = 'clock'\nfiles-sys.path = 'files'");
    let package = |name| format!("[package]\nname = '{name}'\nedition = '2021'");
    project.write("clock/Cargo.toml", package("wall-clock"));
    project.write(
        "clock/src/lib.rs",
        "#![no_std]\nextern \"C\" { fn time(out: usize) -> u64; }\n\
         #[inline]\npub fn now<T: From<u64>>() -> T { unsafe { time(0) }.into() }",
    );
    project.write("files/Cargo.toml", package("files-sys"));
    project.write("files/count.c", "long getpid(void); long count(void) { return getpid(); }");
    project.run("cc -c -fpie files/count.c -o files/count.o");
    project.run("ar rcs files/libcount.a files/count.o");
    project.write(
        "files/build.rs",
        r#"fn main() { println!("cargo:rustc-link-search={}", env!("CARGO_MANIFEST_DIR")) }"#,
    );
    project.write(
        "files/src/lib.rs",
        "#![no_std]\n#[link(name = \"count\", kind = \"static\")]\n\
         extern \"C\" { pub fn count() -> u64; }",
    );
    let call = "wall_clock::now::<u64>() + unsafe { files_sys::count() }";
    project.write("src/lib.rs", sample::SOURCE.replace("message.word + 1", call));
    project.tool("build").refuses(
        "needs-libc needs `getpid` through `files_sys` and `time` through `wall_clock`",
        "replace the crate, or have the host do that work",
    );
}

#[test]
#[cfg_attr(not(sgx_sdk), ignore = "needs SGX_SDK")]
fn fastsgx_and_the_trusted_library_may_go_by_other_names() {
    with_simulator!();
    let project = Project::new("renaming");
    project.configure("sgx.package = 'fastsgx'\n[lib]\nname = 'inside'");
    let manifest = std::fs::read_to_string(project.root.join("Cargo.toml")).unwrap();
    project.write("Cargo.toml", manifest.replace("fastsgx.path", "sgx.path"));
    project.write("src/lib.rs", sample::SOURCE.replace("fastsgx::", "sgx::"));
    sample::assert_runs(&project.build());
}
