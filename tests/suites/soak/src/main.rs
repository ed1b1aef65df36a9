//! The soak test: threads do scenarios that use every feature, while workers, actors, enclaves and
//! runtimes come and go. It fails on a wrong answer, a lost message, a hang, growth or an idle feature.

mod counters;
mod delivery;
#[allow(unsafe_code)]
mod gauges;
mod laps;
mod scenarios;
mod world;

use std::sync::mpsc::{channel, Sender};
use std::time::Duration;
use std::{panic, thread};

use clap::Parser;

/// An error fails the soak, unless an ending that the soak caused explains it. A panic always does.
type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// How far a lap may overrun before it counts as hung.
const HANG: Duration = Duration::from_secs(120);

/// Mix every feature, on the back end that SGX_MODE names, and check that nothing is lost, hangs or
/// leaks
#[derive(Parser)]
#[command(bin_name = "cargo xtask soak")]
struct Options {
    /// How long to run, at least
    #[arg(long, default_value_t = 60)]
    seconds: u32,
    /// Fixes each thread's choices, though not how the threads interleave [default: random]
    #[arg(long)]
    seed: Option<u64>,
    /// Run every thread on one processor
    #[arg(long)]
    one_core: bool,
}

/// What the main thread, which does no scenarios and so cannot hang, hears from the others.
enum Event {
    /// Another lap is over.
    Lap,
    /// The soak is over, with this verdict.
    Over(std::result::Result<(), String>),
}

fn main() {
    let Options { seconds, seed, one_core } = Options::parse();
    let seed = seed.unwrap_or_else(|| fastrand::u64(..));
    let lap = Duration::from_secs(seconds.into()) / laps::COUNT;
    println!(
        "soak: --seconds {seconds} --seed {seed}{}",
        if one_core { " --one-core" } else { "" }
    );
    gauges::use_one_arena();
    if one_core {
        test_helpers::os::confine_to_one_cpu();
    }
    let folder = tempfile::tempdir().expect("a folder for the enclaves' files");
    let (path, (news, inbox)) = (folder.path().to_owned(), channel());
    report_panics(news.clone());
    thread::spawn(move || {
        let verdict = laps::run(seed, lap, &path, || drop(news.send(Event::Lap)));
        news.send(Event::Over(verdict.map_err(|error| error.to_string())))
    });
    let verdict = loop {
        match inbox.recv_timeout(lap + HANG) {
            Ok(Event::Lap) => {}
            Ok(Event::Over(verdict)) => break verdict,
            Err(_) => {
                break Err(format!("hung, with these under way: {:?}", scenarios::under_way()))
            }
        }
    };
    match verdict {
        Ok(()) => println!("soak: passed"),
        Err(problem) => {
            eprintln!("soak: FAILED with --seed {seed}: {problem}");
            drop(folder);
            // The loader's exit handlers would free enclaves that still have threads inside.
            test_helpers::os::exit(1)
        }
    }
}

/// Makes a panic on any thread end the soak, even one that the library catches, unless it was asked for.
fn report_panics(news: Sender<Event>) {
    panic::set_hook(Box::new(move |panic| {
        if panic.payload_as_str() != Some(soak_enclave::ON_PURPOSE) {
            news.send(Event::Over(Err(panic.to_string()))).ok();
        }
    }));
}
