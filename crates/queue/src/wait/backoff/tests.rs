//! [`Backoff`] against a model of a CPU and of the thread that answers. Time is simulated.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::*;

const POLL_NANOS: u64 = 25;
/// From a system call as it is on a quick machine, to one after a slow exit from an enclave.
const YIELD_NANOS: [u64; 7] = [200, 1_000, 1_400, 1_600, 5_000, 10_000, 20_000];

struct Cpu {
    /// Whether the thread that answers runs only while this one yields.
    shared: bool,
    yield_nanos: u64,
    nanos: AtomicU64,
    yields: AtomicU64,
}

impl Cpu {
    fn new(shared: bool, yield_nanos: u64) -> Self {
        Self { shared, yield_nanos, nanos: AtomicU64::new(0), yields: AtomicU64::new(0) }
    }

    /// Waits for `count` answers that each take `delay` nanoseconds, and counts what that cost.
    fn wait(&self, backoff: &mut Backoff, count: u64, delay: u64) -> Cost {
        let mut cost = Cost::default();
        for _ in 0..count {
            let (start, yields) = (self.nanos.load(Relaxed), self.yields.load(Relaxed));
            let answered = || match self.shared {
                true => self.yields.load(Relaxed) > yields,
                false => self.nanos.load(Relaxed) >= start + delay,
            };
            let poll = || {
                cost.polls += 1;
                self.nanos.fetch_add(POLL_NANOS, Relaxed);
                answered()
            };
            let awake = backoff.spin_until(0, poll) || backoff.yield_until(self, answered);
            cost.ocalls += self.yields.load(Relaxed) - yields + u64::from(!awake);
        }
        cost
    }
}

#[derive(Debug, Default)]
struct Cost {
    polls: u64,
    ocalls: u64,
}

impl Os for Cpu {
    fn sleep(&self, _: usize, _: u32, _: Option<Duration>) {}

    fn wake(&self, _: usize) {}

    fn yield_cpu(&self) -> Yield {
        self.yields.fetch_add(1, Relaxed);
        self.nanos.fetch_add(self.yield_nanos, Relaxed);
        match self.shared {
            true => Yield::Switched(Duration::from_nanos(self.yield_nanos)),
            false => Yield::Alone,
        }
    }

    fn now(&self) -> Duration {
        Duration::from_nanos(self.nanos.load(Relaxed))
    }
}

#[test]
fn prompt_messages_after_a_pause_cost_no_ocall_however_slow_a_yield_is() {
    for nanos in YIELD_NANOS {
        let (cpu, mut backoff) = (Cpu::new(false, nanos), Backoff::new());
        assert!(cpu.wait(&mut backoff, 3, 1_000_000_000).ocalls > 3);
        assert_eq!(cpu.wait(&mut backoff, 100_000, 200).ocalls, 0, "yields of {nanos} ns");
    }
}

#[test]
fn spinning_resumes_after_many_long_waits_and_after_sharing_a_cpu() {
    for nanos in YIELD_NANOS {
        for before in [Cpu::new(false, nanos), Cpu::new(true, nanos)] {
            let mut backoff = Backoff::new();
            before.wait(&mut backoff, 1000, 1_000_000_000);
            assert_eq!(backoff.budget, 0);
            let ocalls = Cpu::new(false, nanos).wait(&mut backoff, 100_000, 200).ocalls;
            assert!(ocalls <= u64::from(TRIAL_GAP) + 1, "{ocalls} with yields of {nanos} ns");
        }
    }
}

#[test]
fn a_shared_cpu_costs_one_yield_and_few_polls_for_each_message_and_trials_go_on() {
    for nanos in YIELD_NANOS {
        let (cpu, mut backoff) = (Cpu::new(true, nanos), Backoff::new());
        cpu.wait(&mut backoff, 10_000, 0);
        let cost = cpu.wait(&mut backoff, 100_000, 0);
        assert_eq!(cost.ocalls, 100_000);
        let trials = cost.polls / u64::from(MAX_POLLS);
        assert!((20..30).contains(&trials), "{cost:?} with yields of {nanos} ns");
    }
}

/// How many lost time slices of 3 ms end the yielding, after `turns` useful ones of 100 µs.
fn slices_to_a_ban(turns: usize) -> usize {
    let (useful, rival) = (Cpu::new(true, 100_000), Cpu::new(true, 3_000_000));
    let mut backoff = Backoff::new();
    (0..turns).for_each(|_| assert!(backoff.yield_until(&useful, || true)));
    (1..).find(|_| !backoff.yield_until(&rival, || true) && backoff.ban != 0).unwrap()
}

#[test]
fn useful_turns_excuse_a_hiccup_but_not_a_rival_program() {
    assert_eq!([0, 119, 120, 100_000].map(slices_to_a_ban), [1, 1, 2, 9]);
}
