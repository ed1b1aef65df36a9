//! An actor that sends secrets to other sides, with no code of its own to protect them.

use alloc::vec::Vec;

use fastsgx::{EnclaveId, Handle};

use crate::open::{NonZero, ServerRef};
use crate::{secret, with_text_error, TextResult};

/// Shows whatever it is given to the host.
#[fastsgx::interface(public)]
pub trait Board {
    /// The length of `bytes`.
    async fn pin(&self, bytes: Vec<u8>) -> usize {
        bytes.len()
    }
}

impl Board for () {}

/// Each method fails with the first error that it meets.
#[fastsgx::interface]
pub trait Courier {
    /// Sends secrets of several lengths to `server`, and has them back, in each way that a call can be made.
    async fn call(&self, server: ServerRef) -> TextResult<()>;
    /// Has `server` echo a secret of each length below `limit`, one call straight after another.
    async fn echo_each_length(&self, server: ServerRef, limit: usize) -> TextResult<()>;
    /// The same, but `server` is busy at each call, and `other` of its enclave has just answered some.
    async fn echo_while_busy(
        &self,
        server: ServerRef,
        other: ServerRef,
        limit: usize,
    ) -> TextResult<()>;
    /// Has a secret forwarded along `route`.
    async fn forward(&self, route: Vec<ServerRef>) -> TextResult<()>;
    /// Gives secrets to a constructor in `enclave` that fails, and to one that does not, and stops that actor.
    async fn spawn_and_stop(&self, enclave: EnclaveId) -> TextResult<()>;
    /// Looks up the server of `enclave`, and has it make a note.
    async fn look_up(&self, enclave: EnclaveId) -> TextResult<()>;
    /// Gives a secret to `board`.
    async fn publish(&self, board: BoardRef) -> TextResult<usize>;
    /// Starts a call that cannot be decoded and then one that can, and returns both results.
    async fn fail_a_call(&self, server: ServerRef) -> [TextResult<u64>; 2];
    /// Tells a note of `len` bytes, and then the note 5. Returns the results of the two calls after that.
    async fn tell_long(&self, server: ServerRef, len: usize) -> [TextResult<u64>; 2];
    /// Has each of `count` new handles on the server of `enclave` make one call.
    async fn call_through_many(&self, enclave: EnclaveId, count: u64) -> TextResult<()>;
}

impl Courier for () {
    async fn call(&self, server: ServerRef) -> TextResult<()> {
        // The first call makes the link, and a handler may not block for that.
        with_text_error(server.note_len(&secret(24)).tell())?;
        for len in [8, 16, 100, 5000] {
            with_text_error(server.note_len(&secret(len)).tell_async().await)?;
            let started = with_text_error(server.echo(secret(len)).start())?;
            drop(with_text_error(server.echo(secret(len)).start())?);
            drop(server.echo(secret(len)));
            assert!(with_text_error(server.echo(secret(len)).await)? == (secret(len), 7));
            assert!(with_text_error(started.await)? == (secret(len), 7));
        }
        Ok(())
    }

    async fn echo_each_length(&self, server: ServerRef, limit: usize) -> TextResult<()> {
        for len in (0..limit).rev() {
            assert!(with_text_error(server.echo(secret(len)).await)? == (secret(len), 7));
        }
        Ok(())
    }

    async fn echo_while_busy(
        &self,
        server: ServerRef,
        other: ServerRef,
        limit: usize,
    ) -> TextResult<()> {
        for len in 0..limit {
            with_text_error(server.nap().tell_async().await)?;
            self.echo_each_length(other.clone(), 8).await?;
            assert!(with_text_error(server.echo(secret(len)).await)? == (secret(len), 7));
        }
        Ok(())
    }

    async fn forward(&self, mut route: Vec<ServerRef>) -> TextResult<()> {
        let first = route.pop().unwrap();
        assert!(with_text_error(first.pass(route, secret(1000)).await)? == secret(1000));
        Ok(())
    }

    async fn spawn_and_stop(&self, enclave: EnclaveId) -> TextResult<()> {
        let refused = with_text_error(ServerRef::spawn_async(enclave, secret(101)).await)?;
        assert!(refused.unwrap_err() == secret(101));
        let server = with_text_error(ServerRef::spawn_async(enclave, secret(100)).await)?.unwrap();
        with_text_error(server.note(1).tell())?;
        assert_eq!(with_text_error(server.notes().await)?, [100, 1]);
        with_text_error(server.note(2).tell())?;
        with_text_error(server.stop().await)?;
        with_text_error(server.stop().await)?;
        assert!(server.stats().is_none());
        Ok(())
    }

    async fn look_up(&self, enclave: EnclaveId) -> TextResult<()> {
        with_text_error(with_text_error(ServerRef::lookup_async(enclave).await)?.note(1).await)
    }

    async fn publish(&self, board: BoardRef) -> TextResult<usize> {
        with_text_error(board.pin(secret(1000)).await)
    }

    async fn fail_a_call(&self, server: ServerRef) -> [TextResult<u64>; 2] {
        let (bad, good) = (server.note_non_zero(NonZero(0)).start(), server.bump(1).start());
        [with_text_error(bad.unwrap().await).map(|()| 0), with_text_error(good.unwrap().await)]
    }

    async fn tell_long(&self, server: ServerRef, len: usize) -> [TextResult<u64>; 2] {
        let (long, short) = (server.note_len(&secret(len)), server.note(5));
        long.tell().and(short.tell()).unwrap();
        [with_text_error(server.bump(6).await), with_text_error(server.bump(7).await)]
    }

    async fn call_through_many(&self, enclave: EnclaveId, count: u64) -> TextResult<()> {
        let mut handles = Vec::new();
        for _ in 0..count {
            let server = with_text_error(ServerRef::lookup_async(enclave).await)?;
            // The server can fail to allocate this only if its heap's margin has been taken.
            with_text_error(server.allocate(64 << 10).await)?;
            handles.push(server);
        }
        Ok(())
    }
}
