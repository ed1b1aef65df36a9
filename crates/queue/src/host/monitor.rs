//! What the host's monitor thread reads and sleeps on.

use core::time::Duration;

use crate::bits::high_half;
use crate::calls::run_queue::{ALARM, TASKS};
use crate::channel::id::ChannelId;
use crate::region::layout::{MONITOR_CALL, TASK_CALLED};
use crate::region::shared::Shared;
use crate::region::thread::ThreadRecord;
use crate::wait::event::Interest;

/// What ends the monitor's sleep, besides its timeout and the turn of a task that waits for room.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MonitorMode {
    /// Nothing. It looks at short intervals, so nobody need leave an enclave to wake it.
    Polling,
    /// [`Shared::call_monitor`].
    OnCall,
}

impl Shared {
    /// Declares the monitor asleep, calls `timeout` to look for work, and then sleeps for as long
    /// as that returns. Work that arrives during the look ends the sleep at once.
    pub fn monitor_sleep(
        &self,
        record: ThreadRecord,
        mode: MonitorMode,
        timeout: impl FnOnce() -> Option<Duration>,
    ) {
        let event = (mode == MonitorMode::OnCall).then_some(MONITOR_CALL);
        let guard = self.declare_sleep(record, [event, Some(TASK_CALLED), None], Interest::ALL);
        match timeout() {
            Some(Duration::ZERO) => {}
            timeout => guard.sleep(timeout),
        }
    }

    /// How much awaits the workers of `side`, and a number that changes whenever they take some.
    pub fn backlog(&self, side: u32) -> (usize, u32) {
        let (run_queue, tasks) = (ChannelId::run_queue(side), self.side_word(side, TASKS).load());
        let taken = self.head_position(run_queue).unwrap_or(0);
        (self.depth(run_queue) + tasks as u32 as usize, taken.wrapping_add(high_half(tasks)))
    }

    /// How many tasks of `side` are ready to be polled.
    pub fn ready_tasks(&self, side: u32) -> u64 {
        u64::from(self.side_word(side, TASKS).load() as u32)
    }

    /// When `side` wants to be told the time.
    pub fn alarm(&self, side: u32) -> u64 {
        self.side_word(side, ALARM).load()
    }

    /// Clears the alarm of `side`, unless it has changed from `due`.
    pub fn clear_alarm(&self, side: u32, due: u64) {
        self.side_word(side, ALARM).cas(due, 0);
    }
}
