//! Which host thread has which TCS, by the rules of Intel's loader.

use std::path::Path;

pub struct Slots {
    /// `TCSPolicy` 0: a host thread keeps its TCS until it exits.
    bound: bool,
    free: Vec<usize>,
    taken: Vec<Taken>,
}

struct Taken {
    slot: usize,
    owner: libc::pid_t,
    /// The owner's ecalls that have not returned.
    ecalls: usize,
}

impl Slots {
    pub fn new(count: usize, bound: bool) -> Self {
        Self { bound, free: (0..count).collect(), taken: Vec::new() }
    }

    /// The TCS that this thread had last, or else a free one.
    pub fn take(&mut self) -> Option<usize> {
        // SAFETY: this takes no pointer.
        let owner = unsafe { libc::gettid() };
        if let Some(taken) = self.taken.iter_mut().find(|taken| taken.owner == owner) {
            taken.ecalls += 1;
            return Some(taken.slot);
        }
        if self.free.is_empty() {
            let bound = self.bound;
            self.reclaim(|owner| {
                !bound || !Path::new(&format!("/proc/self/task/{owner}")).exists()
            });
        }
        let slot = self.free.pop()?;
        self.taken.push(Taken { slot, owner, ecalls: 1 });
        Some(slot)
    }

    pub fn give_back(&mut self, slot: usize) {
        self.taken.iter_mut().filter(|taken| taken.slot == slot).for_each(|it| it.ecalls -= 1);
    }

    /// Frees each idle TCS whose owner `loses` it.
    pub fn reclaim(&mut self, loses: impl Fn(libc::pid_t) -> bool) {
        let idle = self.taken.extract_if(.., |taken| taken.ecalls == 0 && loses(taken.owner));
        self.free.extend(idle.map(|taken| taken.slot));
    }
}
