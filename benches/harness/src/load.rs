//! A load that steps up and down, to show how the number of workers follows it.

use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use bench_actors::{grind, PeerRef};
use fastsgx_host::{Enclave, Runtime};
use rustix::time::{clock_gettime, ClockId};

use crate::Result;

/// How many client threads there are in each step. Each calls an actor of its own, without pause.
pub const CLIENTS: [usize; 5] = [1, 2, 8, 1, 0];

/// How many samples are taken in each step.
pub const SAMPLES_PER_STEP: usize = 5;

/// What happened in a stretch of time.
#[derive(Clone, Copy, Debug)]
pub struct Sample {
    /// How long it was.
    pub time: Duration,
    /// How many calls were answered.
    pub calls: u64,
    /// The CPU time of the whole process, clients included.
    pub cpu: Duration,
    /// How many workers the enclave had at its end.
    pub workers: usize,
}

impl Sample {
    /// Calls a second.
    pub fn throughput(&self) -> f64 {
        self.calls as f64 / self.time.as_secs_f64()
    }

    /// How many CPUs were busy, on average.
    pub fn cpus(&self) -> f64 {
        self.cpu.div_duration_f64(self.time)
    }

    /// This stretch and the `next`, as one.
    pub fn then(self, next: Self) -> Self {
        let (time, cpu) = (self.time + next.time, self.cpu + next.cpu);
        Self { time, cpu, calls: self.calls + next.calls, workers: next.workers }
    }
}

/// Takes a new enclave through every step, each lasting `step`, with a range of `workers` or else
/// the default. Returns each step's samples, and fails if an answer is wrong.
pub fn run(workers: Option<RangeInclusive<usize>>, step: Duration) -> Result<Vec<Vec<Sample>>> {
    let runtime = Runtime::from_env()?;
    let enclave = runtime.load(&bench_actors::ENCLAVE)?;
    if let Some(workers) = workers {
        enclave.set_workers(workers)?;
    }
    let max = CLIENTS.into_iter().max().unwrap_or_default();
    let clients = (0..max).map(|number| Client::new(&enclave, number as u64));
    let clients = clients.collect::<Result<Vec<_>>>()?;
    let steps = CLIENTS.into_iter().map(|count| run_step(&enclave, &clients[..count], step));
    let steps = steps.collect::<Result<_>>()?;
    runtime.shutdown()?;
    Ok(steps)
}

fn run_step(enclave: &Enclave, clients: &[Client], step: Duration) -> Result<Vec<Sample>> {
    let (calls, over) = (&AtomicU64::new(0), &AtomicBool::new(false));
    thread::scope(|scope| {
        let (mut start, mut cpu_before) = (Instant::now(), cpu_time());
        let threads: Vec<_> =
            clients.iter().map(|client| scope.spawn(|| client.call_until(over, calls))).collect();
        let mut samples = Vec::new();
        for _ in 0..SAMPLES_PER_STEP {
            thread::sleep(step / SAMPLES_PER_STEP as u32);
            let (end, cpu_after, calls) = (Instant::now(), cpu_time(), calls.swap(0, Relaxed));
            let (time, cpu) = (end - start, cpu_after - cpu_before);
            samples.push(Sample { time, calls, cpu, workers: enclave.stats().workers });
            (start, cpu_before) = (end, cpu_after);
        }
        over.store(true, Relaxed);
        threads.into_iter().try_for_each(|thread| thread.join().expect("a client panicked"))?;
        Ok(samples)
    })
}

fn cpu_time() -> Duration {
    let time = clock_gettime(ClockId::ProcessCPUTime);
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

struct Client {
    actor: PeerRef,
    /// Seeds with their answers, worked out beforehand so that checking costs no CPU time.
    cases: [(u64, u64); 4],
}

impl Client {
    fn new(enclave: &Enclave, number: u64) -> Result<Self> {
        let cases = [0, 1, 2, 3].map(|case| number * 4 + case).map(|seed| (seed, grind(seed)));
        Ok(Self { actor: PeerRef::spawn(enclave)?, cases })
    }

    fn call_until(&self, over: &AtomicBool, calls: &AtomicU64) -> Result<()> {
        for &(seed, expected) in self.cases.iter().cycle().take_while(|_| !over.load(Relaxed)) {
            if self.actor.work(seed).wait()? != expected {
                return Err(format!("the answer for seed {seed} was wrong").into());
            }
            calls.fetch_add(1, Relaxed);
        }
        Ok(())
    }
}
