//! The cache example's sessions and store, in an `epoll` loop that leaves for each system call.

use alloc::collections::BTreeMap;

use cache_core::{Next, Session, Settings, Store};

use crate::runtime::is_outside;

// Each returns the SDK's status, and gives the ocall's own result through its first argument.
extern "C" {
    fn ocall_wait(result: &mut i32, poller: i32, ready: &mut [i32; 32], now: &mut u32) -> u32;
    fn ocall_watch(result: &mut i32, poller: i32, socket: i32, new: bool, writing: bool) -> u32;
    fn ocall_accept(result: &mut i32, listener: i32) -> u32;
    fn ocall_read(result: &mut i32, socket: i32, bounce: *mut u8, len: usize) -> u32;
    fn ocall_write(result: &mut i32, socket: i32, bounce: *mut u8, len: usize) -> u32;
    fn ocall_close(result: &mut i32, socket: i32) -> u32;

}

const EINTR: i32 = 4;
const EAGAIN: i32 = 11;

/// Makes an ocall, and gives its count or its errno.
macro_rules! ocall {
    ($name:ident($($argument:expr),*)) => {{
        let mut result = 0;
        // SAFETY: the bridge writes only through the references, and passes the rest on as numbers.
        let status = unsafe { $name(&mut result, $($argument),*) };
        usize::try_from(if status == 0 { result } else { -1 }).map_err(|_| result.wrapping_neg())
    }};
}

struct Host {
    poller: i32,
    /// Lies outside the enclave.
    bounce: *mut u8,
    bounce_len: usize,
}

struct Client {
    session: Session,
    /// Whether the poller watches for room to write, and not for bytes to read.
    blocked: bool,
}

impl Host {
    fn read(&self, socket: i32, space: &mut [u8]) -> Result<usize, i32> {
        let len = space.len().min(self.bounce_len);
        let count = ocall!(ocall_read(socket, self.bounce, len))?.min(len);
        // SAFETY: both have room for `count` bytes, and only one is inside the enclave.
        unsafe { self.bounce.copy_to_nonoverlapping(space.as_mut_ptr(), count) };
        Ok(count)
    }

    fn write(&self, socket: i32, bytes: &[u8]) -> Result<usize, i32> {
        let len = bytes.len().min(self.bounce_len);
        // SAFETY: as in `read`.
        unsafe { self.bounce.copy_from_nonoverlapping(bytes.as_ptr(), len) };
        ocall!(ocall_write(socket, self.bounce, len))
    }

    /// Serves a socket that is ready. Nothing, if it should be closed.
    fn attend(&self, socket: i32, client: &mut Client, store: &mut Store) -> Option<()> {
        // One read for each readiness spares the one that would find nothing.
        let (session, mut may_read) = (&mut client.session, !client.blocked);
        let blocked = loop {
            match session.advance(store) {
                Next::Read if !core::mem::take(&mut may_read) => break false,
                Next::Read => match self.read(socket, session.space()) {
                    Err(EAGAIN) => break false,
                    Ok(0) | Err(_) => return None,
                    Ok(count) => session.received(count),
                },
                Next::Write => match self.write(socket, session.output()) {
                    Err(EAGAIN) => break true,
                    count => session.sent(count.ok()?),
                },
                Next::Yield => {}
                Next::Close => return None,
            }
        };
        if core::mem::replace(&mut client.blocked, blocked) != blocked {
            ocall!(ocall_watch(self.poller, socket, false, blocked)).ok()?;
        }
        Some(())
    }

    fn serve(&self, listener: i32, stop: i32, settings: Settings) -> Option<()> {
        let (mut store, mut clients) = (Store::new(settings).ok()?, BTreeMap::new());
        let watch = |socket| ocall!(ocall_watch(self.poller, socket, true, false)).ok();
        watch(listener).and(watch(stop))?;
        let (mut ready, mut now) = ([0; 32], settings.now);
        loop {
            let before = now;
            let count = match ocall!(ocall_wait(self.poller, &mut ready, &mut now)) {
                Err(EINTR) => 0,
                count => count.ok()?,
            };
            if now != before {
                store.set_time(now);
            }
            for &socket in ready.iter().take(count) {
                if socket == stop {
                    return clients.keys().try_for_each(|&s| ocall!(ocall_close(s)).ok().map(drop));
                } else if socket == listener {
                    let socket = ocall!(ocall_accept(listener)).ok()? as i32;
                    let session = Session::open(&mut store)?;
                    clients.insert(socket, Client { session, blocked: false });
                    watch(socket)?;
                } else if self.attend(socket, clients.get_mut(&socket)?, &mut store).is_none() {
                    clients.remove(&socket)?.session.close(&mut store);
                    ocall!(ocall_close(socket)).ok()?;
                }
            }
        }
    }
}

#[no_mangle]
extern "C" fn ecall_serve(
    poller: i32,
    listener: i32,
    stop: i32,
    memory: usize,
    now: u32,
    bounce: *mut u8,
    bounce_len: usize,
) -> bool {
    let outside = is_outside(bounce, bounce_len);
    let settings = Settings { memory, connections: 1024, seed: [0; 16], now, pid: 0 };
    outside && Host { poller, bounce, bounce_len }.serve(listener, stop, settings).is_some()
}
