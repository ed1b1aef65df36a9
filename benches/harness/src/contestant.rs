//! What the registry is made of.

use std::time::Duration;

use crate::cpus::Cpus;
use crate::stopwatch::{Stopwatch, TransitionCounter};
use crate::Result;

/// Contestants that do the same work, and are compared.
pub struct Group {
    /// The name on the command line and in results.
    pub name: &'static str,
    /// What one operation is.
    pub operation: &'static str,
    /// How long one contestant runs in one round.
    pub turn: Turn,
    /// The contestants, in the order shown.
    pub contestants: Vec<Contestant>,
    /// What ours should achieve.
    pub targets: Vec<Target>,
}

/// How much one contestant does in one round.
#[derive(Clone, Copy, Debug)]
pub enum Turn {
    /// As many operations as take about this long.
    Lasting(Duration),
    /// This many operations, for a group that spends most of its time off the clock.
    Operations(u64),
}

/// One way to do a group's work.
pub struct Contestant {
    /// The name in results.
    pub name: String,
    /// The contestant that its time is shown as a ratio to, if not the group's first.
    pub baseline: Option<String>,
    /// What a reader of its figure must know.
    pub note: Option<&'static str>,
    /// Why it cannot run here. It then has no variants.
    pub skipped: Option<String>,
    /// Its tunings. The fastest stands for the contestant.
    pub variants: Vec<Variant>,
}

impl Contestant {
    /// A contestant with one tuning. It is skipped if `cpus` is the reason why there are none.
    pub(crate) fn new(
        name: impl Into<String>,
        cpus: &Result<Cpus>,
        set_up: impl Fn(Cpus) -> Result<Runner> + Clone + 'static,
    ) -> Self {
        Self::tuned(name, cpus, [("", ())], move |cpus, ()| set_up(cpus))
    }

    /// A contestant with a variant for each labelled tuning.
    pub(crate) fn tuned<T: Copy + 'static>(
        name: impl Into<String>,
        cpus: &Result<Cpus>,
        tunings: impl IntoIterator<Item = (&'static str, T)>,
        set_up: impl Fn(Cpus, T) -> Result<Runner> + Clone + 'static,
    ) -> Self {
        let cpus = match cpus {
            Ok(cpus) => *cpus,
            Err(reason) => return Self::skipped(name, reason.to_string()),
        };
        let variants = tunings
            .into_iter()
            .map(|(label, tuning)| {
                let set_up = set_up.clone();
                Variant { label, set_up: Box::new(move || set_up(cpus, tuning)) }
            })
            .collect();
        Self { name: name.into(), baseline: None, note: None, skipped: None, variants }
    }

    pub(crate) fn skipped(name: impl Into<String>, reason: String) -> Self {
        let (skipped, variants) = (Some(reason), Vec::new());
        Self { name: name.into(), baseline: None, note: None, skipped, variants }
    }

    pub(crate) fn note(self, note: &'static str) -> Self {
        Self { note: Some(note), ..self }
    }

    pub(crate) fn baseline(self, name: &str) -> Self {
        Self { baseline: Some(name.into()), ..self }
    }
}

/// One tuning of a contestant.
pub struct Variant {
    /// Empty for a contestant that has only one.
    pub label: &'static str,
    set_up: Box<dyn Fn() -> Result<Runner>>,
}

impl Variant {
    /// Builds what lasts from one run to the next: the runtime, the enclaves, the queues.
    pub fn set_up(&self) -> Result<Runner> {
        (self.set_up)()
    }
}

type Run = dyn FnMut(&mut Stopwatch) -> Result<()>;

/// A contestant that is ready. Between runs, none of its threads is running.
pub struct Runner {
    run: Box<Run>,
    counter: TransitionCounter,
}

/// What one run measured.
#[derive(Clone, Copy, Debug)]
pub struct Sample {
    /// The time of all its operations.
    pub elapsed: Duration,
    /// The mean for one operation, if the contestant has an enclave.
    pub transitions: Option<f64>,
}

impl Runner {
    pub(crate) fn new(run: impl FnMut(&mut Stopwatch) -> Result<()> + 'static) -> Self {
        Self::counted(TransitionCounter::default(), run)
    }

    /// A runner for a contestant that has enclaves.
    pub(crate) fn counted(
        counter: TransitionCounter,
        run: impl FnMut(&mut Stopwatch) -> Result<()> + 'static,
    ) -> Self {
        Self { run: Box::new(run), counter }
    }

    /// Times `iterations` operations, leaving out the start and end of threads. Fails if an answer
    /// is wrong.
    pub fn run(&mut self, iterations: u64) -> Result<Sample> {
        let mut watch = Stopwatch { counter: self.counter.clone(), ..Stopwatch::new(iterations) };
        (self.run)(&mut watch)?;
        Ok(Sample { elapsed: watch.elapsed, transitions: watch.transitions })
    }

    /// Times each of `iterations` operations alone, with one reading of the clock included. Fails
    /// for a contestant whose operations overlap or happen out of the host's sight.
    pub fn laps(&mut self, iterations: u64) -> Result<Vec<Duration>> {
        let mut watch = Stopwatch::with_laps(iterations);
        (self.run)(&mut watch)?;
        let laps = watch.laps.filter(|laps| laps.len() as u64 == iterations);
        Ok(laps.ok_or("this contestant cannot time single operations")?)
    }
}

/// How one contestant's time should compare with another's.
#[derive(Clone, Debug)]
pub struct Target {
    /// The contestant that is judged.
    pub ours: String,
    /// What it should achieve.
    pub bound: Bound,
    /// The contestant that it is judged by.
    pub theirs: String,
}

/// A limit on a ratio of times.
#[derive(Clone, Copy, Debug)]
pub enum Bound {
    /// Ours takes at most this many times as long.
    AtMost(f64),
    /// Ours is at least this many times as fast.
    AsFast(f64),
}

impl Bound {
    /// The ratio of two times that this bound speaks of, and whether it is met.
    pub fn judge(self, ours: f64, theirs: f64) -> (f64, bool) {
        match self {
            Self::AtMost(limit) => (ours / theirs, ours / theirs <= limit),
            Self::AsFast(limit) => (theirs / ours, theirs / ours >= limit),
        }
    }
}
