//! Passing requests for files to the disk threads, and their results back.
//!
//! An entry stays, and counts as a handle, until its job is over. That bounds the jobs too.

use std::fs::File;
use std::mem;
use std::sync::Arc;

use fastsgx::backend::parcel::IoEndpoint;
use fastsgx::Buffer;
use fastsgx_io::protocol::{Lane, Op, FILE_CHUNK};
use fastsgx_io::{Error, Result};

use super::{Asked, EventLoop, Thing};
use crate::files::{operate, paths};

/// The file that a handle has after a job, and the job's answer.
type Outcome = (Option<File>, Result<Buffer>);

/// A finished job, with its entry's key.
pub(super) struct Done(usize, Outcome);

impl EventLoop {
    pub(super) fn start_on_path(&mut self, asked: Asked, bytes: Buffer) -> Result<()> {
        self.check_room(asked.tag.handle)?;
        let paths = paths(asked.tag.op, asked.word, &bytes)?;
        let (root, roots) = (self.roots.root_of(&paths[0])?, Arc::clone(&self.roots));
        let key = self.insert(asked.tag.handle, Thing::OnDisk)?;
        self.entries[key].root = root;
        self.start(key, Some(asked), move || match roots.run(asked.tag.op, asked.word, &paths) {
            Ok(file) => (file, Ok(Buffer::default())),
            Err(error) => (None, Err(error)),
        });
        Ok(())
    }

    pub(super) fn start_on_file(&mut self, asked: Asked, bytes: Buffer) -> Result<()> {
        let (key, room) = (self.find(asked.tag)?, room_for(&self.courier, asked)?);
        let file = self.take_file(key).ok_or(Error::UnknownHandle)?;
        self.start(key, Some(asked), move || {
            let answer = operate(&file, asked.tag.op, asked.word, bytes, room);
            (Some(file), answer)
        });
        Ok(())
    }

    /// Closing can wait for the disk as well.
    pub(super) fn close_file(&mut self, key: usize) {
        let file = self.take_file(key);
        self.start(key, None, move || {
            drop(file);
            (None, Ok(Buffer::default()))
        });
    }

    fn take_file(&mut self, key: usize) -> Option<File> {
        let thing = &mut self.entries[key].thing;
        match mem::replace(thing, Thing::OnDisk) {
            Thing::File(file) => return Some(file),
            other => *thing = other,
        }
        None
    }

    fn start(
        &mut self,
        key: usize,
        asked: Option<Asked>,
        job: impl FnOnce() -> Outcome + Send + 'static,
    ) {
        self.entries[key].lanes[Lane::In as usize] = asked;
        if let Err(error) = self.disk.start(self.entries[key].root, move || Done(key, job())) {
            self.finish_on_disk(Done(key, (None, Err(error))));
        }
    }

    pub(super) fn finish_on_disk(&mut self, Done(key, (file, answer)): Done) {
        let entry = &mut self.entries[key];
        let has_file = file.is_some();
        entry.thing = file.map_or(Thing::Nothing, Thing::File);
        match entry.lanes[Lane::In as usize].take() {
            Some(asked) => self.answer(asked.tag, answer),
            None if entry.closed && has_file => self.close_file(key),
            None => self.remove(key),
        }
    }
}

/// A buffer for the answer to `asked`.
fn room_for(courier: &IoEndpoint, asked: Asked) -> Result<Buffer> {
    let len = if asked.tag.op == Op::ReadAt { asked.word as usize } else { 0 };
    Ok(courier.worker().buffer(len.min(FILE_CHUNK))?)
}
