//! Taking turns, so that a change in the machine's speed falls on every contestant alike.

use std::time::{Duration, Instant};

use fastsgx_benches::{Contestant, Group, Result, Runner, Sample, Turn};

/// One variant of a contestant, set up, and the samples that it has given.
pub struct Sampler<'a, T> {
    pub contestant: &'a Contestant,
    pub label: &'static str,
    pub runner: Runner,
    pub samples: Vec<T>,
    /// How many operations fill a turn.
    pub iterations: u64,
}

/// Sets up every variant of the contestants that are `wanted`, and gives each a `turn` in every
/// round until the rounds have spent `budget`. There is always one round.
pub fn alternate<'a, T>(
    group: &'a Group,
    wanted: impl Fn(&Contestant) -> bool,
    budget: Duration,
    turn: impl Fn(&mut Sampler<T>) -> Result<()>,
) -> Result<Vec<Sampler<'a, T>>> {
    let name_error = |who: &Contestant, error| format!("{}/{}: {error}", group.name, who.name);
    let mut samplers = Vec::new();
    for contestant in group.contestants.iter().filter(|contestant| wanted(contestant)) {
        for variant in &contestant.variants {
            let mut runner = variant.set_up().map_err(|error| name_error(contestant, error))?;
            let iterations = calibrate(&mut runner, group.turn)
                .map_err(|error| name_error(contestant, error))?;
            let (label, samples) = (variant.label, Vec::new());
            samplers.push(Sampler { contestant, label, runner, samples, iterations });
        }
    }
    let start = Instant::now();
    let mut order: Vec<_> = samplers.iter_mut().collect();
    while !order.is_empty() {
        for sampler in &mut order {
            turn(sampler).map_err(|error| name_error(sampler.contestant, error))?;
        }
        if start.elapsed() >= budget {
            break;
        }
        // Nobody always follows the same neighbour.
        order.reverse();
    }
    Ok(samplers)
}

/// Finds how many operations fill a turn. It trusts the faster of two runs, since one may have
/// been interrupted.
fn calibrate(runner: &mut Runner, turn: Turn) -> Result<u64> {
    let turn = match turn {
        Turn::Lasting(time) => time,
        Turn::Operations(count) => return Ok(count),
    };
    let mut iterations = 256;
    loop {
        let elapsed = runner.run(iterations)?.elapsed.min(runner.run(iterations)?.elapsed);
        if elapsed >= turn / 2 {
            return Ok((iterations as f64 * turn.div_duration_f64(elapsed)).ceil() as u64);
        }
        iterations *= 4;
    }
}

/// The sample that `fraction` of the `sorted` ones do not exceed.
pub fn quantile<T: Copy>(sorted: &[T], fraction: f64) -> T {
    sorted[((sorted.len() - 1) as f64 * fraction).round() as usize]
}

/// One variant's nanoseconds an operation, over its rounds.
pub struct Figure<'a> {
    pub contestant: &'a Contestant,
    pub label: &'static str,
    pub median: f64,
    pub quartiles: [f64; 2],
    /// The mean for an operation over all rounds, if it has an enclave.
    pub transitions: Option<f64>,
}

/// The figures of one group.
pub struct Results<'a> {
    pub group: &'a Group,
    pub rounds: usize,
    /// Fastest first.
    figures: Vec<Figure<'a>>,
}

impl<'a> Results<'a> {
    /// A contestant's variants, fastest first. A skipped one has none.
    pub fn of<'s>(&'s self, name: &'s str) -> impl Iterator<Item = &'s Figure<'a>> {
        self.figures.iter().filter(move |figure| figure.contestant.name == name)
    }

    /// The median of a contestant's fastest variant.
    pub fn median(&self, name: &str) -> Option<f64> {
        self.of(name).next().map(|figure| figure.median)
    }

    /// The fastest variant of each contestant that ran, in the group's order.
    pub fn best(&self) -> impl Iterator<Item = &Figure<'a>> {
        self.group.contestants.iter().filter_map(|contestant| self.of(&contestant.name).next())
    }
}

pub fn measure(group: &Group, budget: Duration) -> Result<Results<'_>> {
    let turn = |sampler: &mut Sampler<Sample>| {
        sampler.samples.push(sampler.runner.run(sampler.iterations)?);
        Ok(())
    };
    let samplers = alternate(group, |_| true, budget, turn)?;
    let rounds = samplers.first().map_or(0, |sampler| sampler.samples.len());
    let mut figures = Vec::new();
    for Sampler { contestant, label, samples, iterations, .. } in samplers {
        let each = |sample: &Sample| sample.elapsed.as_nanos() as f64 / iterations as f64;
        let mut times: Vec<_> = samples.iter().map(each).collect();
        times.sort_by(f64::total_cmp);
        let [low, median, high] = [0.25, 0.5, 0.75].map(|fraction| quantile(&times, fraction));
        let sum: Option<f64> = samples.iter().map(|sample| sample.transitions).sum();
        let transitions = sum.map(|sum| sum / rounds as f64);
        figures.push(Figure { contestant, label, median, quartiles: [low, high], transitions });
    }
    figures.sort_by(|a, b| a.median.total_cmp(&b.median));
    Ok(Results { group, rounds, figures })
}
