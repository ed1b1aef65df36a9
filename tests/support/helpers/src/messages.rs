//! Steps that tests of workers repeat.

use fastsgx::{Address, Body, Error, Filter, Message, Worker};

use crate::PATIENCE;

/// Sends a message, and waits for the answer with the same id.
#[track_caller]
pub fn call(me: &mut Worker, to: impl Into<Address>, id: u64, body: impl Body) -> Message {
    let to = to.into();
    me.send_timeout(to, id, body, PATIENCE).unwrap();
    me.recv_timeout(Filter::ANY.from(to).id(id), PATIENCE).unwrap()
}

/// Sends the words from zero up until the channel is full, and returns how many it took.
#[track_caller]
pub fn fill(me: &mut Worker, to: impl Into<Address>, id: u64) -> u64 {
    let to = to.into();
    let refusal = (0..1 << 20).find_map(|word| Some((word, me.try_send(to, id, word).err()?)));
    let (taken, error) = refusal.expect("the channel never filled");
    assert_eq!(error, Error::Full(to));
    taken
}

/// Receives all the waiting messages that `filter` accepts, and returns their words.
#[track_caller]
pub fn words(me: &mut Worker, filter: Filter) -> Vec<u64> {
    let mut words = Vec::new();
    loop {
        match me.try_recv(filter) {
            Ok(message) => words.push(message.word),
            Err(error) => {
                assert_eq!(error, Error::Empty);
                return words;
            }
        }
    }
}
