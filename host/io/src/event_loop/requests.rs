//! Taking a parcel from the enclave, which is believed no more than it believes the host.

use fastsgx::backend::parcel::IoMessage;
use fastsgx::Buffer;
use fastsgx_io::protocol::{Op, Tag, ADDRESS};
use fastsgx_io::{Error, Result};
use mio::net::TcpStream;

use super::sockets::addresses;
use super::{Asked, Entry, EventLoop, Thing};
use crate::datagram::Datagrams;
use crate::error::told;
use crate::grants::Use;
use crate::listener::Listener;
use crate::stream::Stream;

impl EventLoop {
    pub(super) fn request(&mut self, IoMessage { id, word, bytes }: IoMessage) {
        let Some(tag) = Tag::from_id(id) else { return };
        let asked = Asked { tag, word };
        let started = match tag.op {
            Op::Close => return self.close(tag.handle),
            Op::Send | Op::NoDelay => return self.notice(asked, bytes),
            Op::Listen | Op::Connect | Op::Bind => self.open_socket(asked, &bytes),
            Op::Accept | Op::Receive | Op::Drain | Op::Shutdown | Op::SendTo | Op::ReceiveFrom => {
                self.await_socket(asked, bytes)
            }
            Op::ReadAt | Op::WriteAt | Op::Len | Op::SetLen | Op::Sync => {
                self.start_on_file(asked, bytes)
            }
            Op::Open
            | Op::Rename
            | Op::RemoveFile
            | Op::CreateDir
            | Op::RemoveDir
            | Op::SyncDir => self.start_on_path(asked, bytes),
        };
        if let Err(error) = started {
            self.answer(tag, Err(error));
        }
    }

    /// Checks that `handle` can be given something new.
    pub(super) fn check_room(&self, handle: u16) -> Result<()> {
        match self.keys.contains_key(&handle) {
            true => Err(Error::InvalidInput),
            false if self.entries.len() >= self.grants.max_handles => Err(Error::TooManyHandles),
            false => Ok(()),
        }
    }

    /// Gives `thing` to `handle`, which has passed `check_room`, and returns its key.
    pub(super) fn insert(&mut self, handle: u16, mut thing: Thing) -> Result<usize> {
        self.register(&mut thing, self.entries.vacant_key()).map_err(told)?;
        let (root, lanes, closed, deadline, stirred) = Default::default();
        let entry = Entry { thing, root, lanes, closed, deadline, stirred };
        let key = self.entries.insert(entry);
        self.keys.insert(handle, key);
        Ok(key)
    }

    /// The key of the entry that `tag` names, if the lane for it is free.
    pub(super) fn find(&self, tag: Tag) -> Result<usize> {
        let key = *self.keys.get(&tag.handle).ok_or(Error::UnknownHandle)?;
        let lane = &self.entries[key].lanes[tag.op.lane() as usize];
        lane.is_none().then_some(key).ok_or(Error::InvalidInput)
    }

    fn notice(&mut self, Asked { tag, word }: Asked, bytes: Buffer) {
        let Some(&key) = self.keys.get(&tag.handle) else { return };
        let Thing::Stream(stream) = &mut self.entries[key].thing else { return };
        match tag.op {
            Op::Send => stream.enqueue(bytes),
            // No TCP socket refuses this.
            _ => _ = stream.socket.set_nodelay(word != 0),
        }
        self.stir(key);
    }

    fn open_socket(&mut self, asked: Asked, bytes: &Buffer) -> Result<()> {
        let Tag { op, handle, .. } = asked.tag;
        self.check_room(handle)?;
        let (thing, local) = match op {
            Op::Listen => {
                let listener = Listener::bind(self.grants.address(Use::Listen, bytes)?)?;
                let local = listener.local;
                (Thing::Listener(listener), local)
            }
            Op::Bind => {
                let (socket, local) = Datagrams::bind(self.grants.address(Use::BindUdp, bytes)?)?;
                (Thing::Datagrams(socket), local)
            }
            _ => {
                let socket = TcpStream::connect(self.grants.address(Use::Connect, bytes)?);
                let stream = Stream::new(socket.map_err(told)?, false);
                let key = self.insert(handle, Thing::Stream(stream))?;
                self.entries[key].lanes[op.lane() as usize] = Some(asked);
                return Ok(());
            }
        };
        self.insert(handle, thing)?;
        self.answer(asked.tag, addresses(Buffer::default(), &[local]));
        Ok(())
    }

    fn await_socket(&mut self, asked: Asked, mut bytes: Buffer) -> Result<()> {
        let (op, key) = (asked.tag.op, self.find(asked.tag)?);
        let entry = &mut self.entries[key];
        match (op, &mut entry.thing) {
            (Op::Accept, Thing::Listener(_))
            | (Op::Receive | Op::Drain | Op::Shutdown, Thing::Stream(_))
            | (Op::ReceiveFrom, Thing::Datagrams(_)) => {}
            (Op::SendTo, Thing::Datagrams(socket)) => {
                let to = self.grants.address(Use::SendTo, &bytes)?;
                bytes.truncate(bytes.len() - ADDRESS);
                socket.outgoing = Some((bytes, to));
            }
            _ => return Err(Error::UnknownHandle),
        }
        entry.lanes[op.lane() as usize] = Some(asked);
        self.stir(key);
        Ok(())
    }

    /// A handle that was never opened may be closed too.
    pub(super) fn close(&mut self, handle: u16) {
        let Some(key) = self.keys.remove(&handle) else { return };
        let entry = &mut self.entries[key];
        entry.closed = true;
        for asked in std::mem::take(&mut entry.lanes).into_iter().flatten() {
            self.answer(asked.tag, Err(Error::UnknownHandle));
        }
        match &self.entries[key].thing {
            Thing::Stream(stream) if stream.has_unsent() => self.stir(key),
            Thing::File(_) => self.close_file(key),
            Thing::OnDisk => {}
            _ => self.remove(key),
        }
    }
}
