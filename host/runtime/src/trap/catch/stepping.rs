//! Choosing where to stop an embedded thread that has overflowed its stack.
//!
//! A recursion touches the limit in the deepest call that it makes at each level. That is usually
//! `malloc` or the host's logger, with a lock held that the host still needs. So the thread runs on in
//! its stack's reserve, one instruction at a time, until it is back in the function that recurses.

/// The thread has returned from whatever call it was in once it has this much stack again.
const RETURNED: usize = 32 << 10;
/// So many levels show a recursion. Formatting nested values can look like one or two.
const LEVELS: u32 = 4;
/// About a second's worth.
const MAX_STEPS: u32 = 300_000;

/// What has been seen since the overflow.
#[derive(Clone, Copy, Default)]
pub(super) struct Stepping {
    /// The lowest usable address of the stack.
    limit: usize,
    steps: u32,
    /// The highest stack pointer, and the instruction that came next. In a recursion, that one belongs
    /// to the function that recurses.
    shallowest: usize,
    instruction: usize,
    /// How often that instruction has come again, each time deeper, and where it last did.
    levels: u32,
    deepest: usize,
}

impl Stepping {
    pub(super) fn new(limit: usize) -> Self {
        Self { limit, ..Self::default() }
    }

    /// Takes in one step of any other code. Only a copy of many bytes goes on for this long, and that
    /// holds no lock.
    pub(super) fn should_stop_in_library(&mut self) -> bool {
        self.steps += 1;
        self.steps >= 2 * MAX_STEPS
    }

    /// Takes in one step of the program's own code. Returns whether to stop there.
    pub(super) fn should_stop(&mut self, stack_pointer: usize, instruction: usize) -> bool {
        self.steps += 1;
        if stack_pointer > self.shallowest {
            self.shallowest = stack_pointer;
            self.deepest = stack_pointer;
            self.instruction = instruction;
            self.levels = 0;
        } else if instruction == self.instruction && stack_pointer < self.deepest {
            self.deepest = stack_pointer;
            self.levels += 1;
        }
        self.levels == LEVELS || self.steps >= MAX_STEPS || stack_pointer > self.limit + RETURNED
    }
}
