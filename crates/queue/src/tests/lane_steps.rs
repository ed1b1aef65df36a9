//! The steps of a call that may go by a lane, for the tests and the models.

use crate::{
    CallPayload, ChannelId, Look, Mailbox, Offered, Payload, Port, ReplyWords, RequestWords,
    Source, Ticket, CELL_BYTES,
};

/// A call whose id is its word.
pub(super) fn request(ticket: Ticket, word: u64) -> RequestWords {
    RequestWords { reply_to: Some(ticket).into(), id: word, word }
}

/// A payload that has these bytes, in a block only if a cell has no room for them.
pub(super) fn payload_of(port: &Port, bytes: &[u8]) -> CallPayload {
    let in_block = (bytes.len() > CELL_BYTES).then(|| port.payload(bytes.len()).unwrap());
    let mut payload = CallPayload::from(in_block.unwrap_or_default());
    payload.write_at(0, bytes).unwrap();
    payload
}

pub(super) fn bytes_of(payload: &CallPayload) -> Vec<u8> {
    let mut bytes = vec![0; payload.len()];
    payload.read_at(0, &mut bytes).unwrap();
    bytes
}

/// Offers a call if there is a lane, and otherwise or after withdrawing it sends it to the mailbox.
pub(super) fn call(
    port: &mut Port,
    to: ChannelId,
    words: RequestWords,
    payload: &mut CallPayload,
) -> Offered {
    let offered = match port.has_lane(words.reply_to.ticket().unwrap(), to) {
        true => port.call_in_lane(to, words, payload),
        false => Offered::Withdrawn,
    };
    if offered == Offered::Withdrawn {
        // Bytes that only a cell has room for go to a block.
        let source = &mut match payload.second_line() {
            Some(_) => Source::Bytes(&payload.bytes[..payload.len()]),
            None => Source::Call(payload),
        };
        port.offer(to, words, source).unwrap();
    }
    offered
}

pub(super) fn answer(port: &mut Port, ticket: Ticket, word: u64) {
    port.answer(ticket, ReplyWords { id: word, word }, &mut Payload::default()).map(drop).unwrap();
}

/// Answers the next call in `mailbox` with its word plus one.
pub(super) fn serve_mailbox(port: &mut Port, mailbox: &mut Mailbox) {
    let header = port.take_from(mailbox, Look::Thorough, |_| Some(())).unwrap().1.header();
    answer(port, header.reply_to.ticket().unwrap(), header.word + 1);
}

/// Takes a reply that must be there.
pub(super) fn reply(port: &mut Port, ticket: Ticket) -> u64 {
    assert!(port.shared.is_answered(ticket), "a reply is missing");
    let header = port.take_reply(ticket, &mut Payload::default()).unwrap();
    assert_eq!(header.id, header.word, "a torn reply");
    header.word
}

/// Makes one call through `mailbox`, after which `worker` polls a lane. Returns the next ticket.
pub(super) fn open_lane(caller: &mut Port, worker: &mut Port, mailbox: &mut Mailbox) -> Ticket {
    let ticket = caller.shared.first_ticket(caller.side().id(), 0);
    worker.serve_lanes();
    call(caller, mailbox.id(), request(ticket, 1), &mut Payload::default());
    serve_mailbox(worker, mailbox);
    assert_eq!(reply(caller, ticket), 2);
    ticket.next()
}
