//! The records of failed tells.

use super::fixture::Fixture;
use crate::{ChannelId, FailedTells, ReplyTo, TellId};

#[test]
fn a_handle_takes_its_own_failures_once_and_the_rest_stay_counted() {
    let fixture = Fixture::new(16);
    let shared = fixture.shared();
    let [mailbox, other] = [2, 3].map(|number| shared.open_mailbox(0, number).unwrap().id());
    let handle = TellId::new(0, 7, mailbox);
    let (sibling, same_number) = (TellId::new(0, 8, mailbox), TellId::new(0, 7, other));

    shared.note_failed_tell(handle, 0, 5);
    shared.note_failed_tell(handle, 0, 6);
    assert_eq!([sibling, same_number].map(|id| shared.take_failed_tells(id)), [None; 2]);
    assert_eq!(shared.unreported_tells(0), 2);
    assert_eq!(shared.take_failed_tells(handle), Some(FailedTells { count: 2, reason: 5 }));
    assert_eq!((shared.take_failed_tells(handle), shared.unreported_tells(0)), (None, 0));

    shared.note_failed_tell(handle, 0, 1);
    shared.note_failed_tell(same_number, 0, 2);
    assert_eq!(shared.take_failed_tells(same_number), Some(FailedTells { count: 1, reason: 2 }));
    assert_eq!(shared.unreported_tells(0), 1);
}

#[test]
fn a_tells_id_is_never_taken_for_a_ticket() {
    let id = TellId::new(u32::MAX, u16::MAX, ChannelId::from_raw(u64::MAX));
    assert_eq!((ReplyTo::from(id).tell(), ReplyTo::from(id).ticket()), (Some(id), None));
    assert_eq!(ReplyTo::NOBODY.tell(), None);
}

#[test]
fn a_tell_that_outlives_the_side_that_forwarded_it_is_counted_where_it_fails() {
    let fixture = Fixture::new(16);
    let (shared, _forwarder) = (fixture.shared(), fixture.enclave(1));
    let handle = TellId::new(0, 7, shared.open_mailbox(1, 2).unwrap().id());
    shared.end(ChannelId::of_side(1));
    shared.note_failed_tell(handle, 0, 5);
    assert_eq!([0, 1].map(|side| shared.unreported_tells(side)), [1, 0]);
}
