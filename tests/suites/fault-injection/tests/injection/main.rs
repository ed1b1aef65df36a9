//! Hardware images on the emulation, and what they do when the machine fails them.

mod heap;
mod loss;
mod microcode;
mod opting_in;

/// Runs `body` as the only test of a process, since it changes or measures the whole machine.
#[track_caller]
fn alone(body: impl FnOnce()) {
    test_helpers::in_child(std::thread::current().name().unwrap(), body);
}
