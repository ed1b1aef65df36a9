//! Replies to an enclave's calls to itself. They stay in its own memory.
//!
//! Such a call reserves one of the side's cells like any other, but uses only its number, which picks a
//! [`LocalCell`].
//!
//! | From | To | When | In |
//! |---|---|---|---|
//! | `Free` | `Answered` | The reply comes. Its caller is woken. | `answer_locally` |
//! | `Answered` | `Free` | The caller takes it, or drops the call | `poll_local_reply`, `abandon_local_call` |
//! | `Free` | `Abandoned` | The caller drops the call first | `abandon_local_call` |
//! | `Abandoned` | `Free` | The reply comes, and is dropped. Only now can the cell be used again. | `answer_locally` |

use core::mem::take;
use core::sync::atomic::Ordering::SeqCst;
use core::task::Waker;

use fastsgx_queue::{ChannelId, ThreadRecord, Ticket};

use crate::protocol::HAS_REMOTE;
use crate::runtime::remote::SMALL_RESULT;
use crate::runtime::side::SideRuntime;
use crate::wire::Encoded;
use crate::{Error, Result};

#[derive(Default)]
pub(crate) struct LocalCell {
    state: State,
    listener: Option<LocalListener>,
    /// The actor that the call was last forwarded to, or none if it then went ahead of a mailbox.
    pub(crate) forwarded_to: Option<Option<ChannelId>>,
}

#[derive(Default)]
enum State {
    #[default]
    Free,
    Answered(Result<Encoded>),
    Abandoned,
}

/// Whom to wake when a reply comes.
pub(crate) enum LocalListener {
    Task(Waker),
    Thread(ThreadRecord),
}

impl LocalCell {
    pub(crate) fn is_awaited(&self) -> bool {
        matches!(self.state, State::Free)
    }
}

impl SideRuntime {
    /// Makes sure that the cell of `ticket`, which has just been reserved, exists here too.
    pub(crate) fn prepare_local_cell(&self, ticket: Ticket) -> Result<()> {
        if ticket.cell() < self.local_cell_count.load(SeqCst) {
            return Ok(());
        }
        let mut cells = self.local_cells.lock(self.shared());
        let len = cells.len().max(ticket.cell() + 1);
        let missing = len - cells.len();
        cells.try_reserve(missing).map_err(|_| Error::OutOfMemory)?;
        cells.resize_with(len, LocalCell::default);
        self.local_cell_count.store(len, SeqCst);
        Ok(())
    }

    /// Runs `work`, which must run none of the user's code, on the cell of a local call.
    pub(crate) fn with_local_cell<T>(
        &self,
        ticket: Ticket,
        work: impl FnOnce(&mut LocalCell) -> T,
    ) -> T {
        work(&mut self.local_cells.lock(self.shared())[ticket.cell()])
    }

    /// Answers a local call. Returns whether its caller was still waiting.
    #[allow(clippy::result_large_err)] // An abandoned cell is moved out to be dropped after the lock.
    pub(crate) fn answer_locally(&self, ticket: Ticket, mut reply: Result<Encoded>) -> bool {
        if HAS_REMOTE && !reply.as_ref().is_ok_and(|result| result.store.len() <= SMALL_RESULT) {
            self.note_remote_reply(ticket, &mut reply);
        }
        let listener = self.with_local_cell(ticket, |cell| match take(&mut cell.state) {
            State::Abandoned => Err(take(cell)),
            _ => {
                cell.state = State::Answered(reply);
                Ok(cell.listener.take())
            }
        });
        match listener {
            Ok(Some(LocalListener::Task(waker))) => waker.wake(),
            Ok(Some(LocalListener::Thread(record))) => self.shared().wake_thread(record),
            Ok(None) => {}
            Err(_) => {
                self.forget_remote_call(ticket);
                self.return_cell(ticket);
                return false;
            }
        }
        true
    }

    /// Takes the reply to a local call, if it has come. The caller must then free the cell. Otherwise
    /// `listener` is woken when it comes.
    pub(crate) fn poll_local_reply(
        &self,
        ticket: Ticket,
        listener: Option<LocalListener>,
    ) -> Option<Result<Encoded>> {
        let (reply, _old_listener) =
            self.with_local_cell(ticket, |cell| match take(&mut cell.state) {
                State::Answered(reply) => {
                    cell.forwarded_to = None;
                    (Some(reply), listener)
                }
                _ => (None, core::mem::replace(&mut cell.listener, listener)),
            });
        reply
    }

    /// Makes every task that awaits a local reply look again.
    pub(crate) fn wake_all_local_callers(&self) {
        for cell in 0..self.local_cell_count.load(SeqCst) {
            let listener = self.local_cells.lock(self.shared())[cell].listener.take();
            if let Some(LocalListener::Task(waker)) = listener {
                waker.wake();
            }
        }
    }

    /// Gives a local call up. Returns its reply, if that had come.
    pub(crate) fn abandon_local_call(&self, ticket: Ticket) -> Option<Result<Encoded>> {
        let old = self.with_local_cell(ticket, |cell| {
            let old = take(cell);
            if old.is_awaited() {
                cell.state = State::Abandoned;
            }
            old
        });
        let State::Answered(reply) = old.state else { return None };
        self.forget_remote_call(ticket);
        self.return_cell(ticket);
        Some(reply)
    }
}
