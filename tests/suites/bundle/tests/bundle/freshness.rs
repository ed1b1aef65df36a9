//! A memoized answer is never older than a change that its caller has sent, or has seen finish.

use std::time::Duration;

use bundle_enclave::prices::{Callback, CallbackRef, PricesRef};
use fastsgx::Error;
use fastsgx_bundle::{Builder, Graph};
use test_helpers::block_on;

use crate::Fixture;

type Change<'a> = (&'a str, &'a dyn Fn(u64));

impl Fixture {
    fn prices(&self) -> PricesRef {
        PricesRef::spawn(&self.enclave).unwrap()
    }
}

fn served(prices: &PricesRef) -> u64 {
    prices.served().wait().unwrap()
}

/// Makes sure that `item`'s price is cached, and that the cache is being used.
#[track_caller]
fn cache(prices: &PricesRef, item: usize) {
    let (price, before) = (prices.price(item).wait(), served(prices));
    assert_eq!((prices.price(item).wait(), served(prices)), (price, before), "it did not hit");
}

fn set_in_a_graph() -> Graph<PricesRef, fn(u64)> {
    let g = Builder::<PricesRef>::new();
    let price = g.input::<u64>();
    g.build(price, g.actor().set(price)).unwrap()
}

#[test]
fn a_change_that_has_finished_is_seen() {
    let fixture = Fixture::new();
    let (prices, other) = (fixture.prices(), fixture.prices());
    let changes: [Change<'_>; 6] = [
        ("wait", &|price| prices.set(price).wait().unwrap()),
        ("await", &|price| block_on(prices.set(price)).unwrap()),
        ("graph", &|price| set_in_a_graph().run(&prices, price).wait().unwrap()),
        ("forwarded to it", &|price| other.forward_set(prices.clone(), price).wait().unwrap()),
        ("forwarding", &|price| prices.set_and_forward(price, other.clone()).wait().unwrap()),
        ("manual", &|price| prices.set_manually(price).wait().unwrap()),
    ];
    for (price, (name, change)) in (1..).zip(changes) {
        cache(&prices, 0);
        change(price);
        assert_eq!(prices.price(0).wait(), Ok(price), "{name}");
    }
}

#[test]
fn a_change_that_is_still_in_the_mailbox_is_not_overtaken() {
    let fixture = Fixture::new();
    let (other, prices) = (fixture.prices(), fixture.prices());
    let far = PricesRef::spawn(&fixture.runtime.load(&bundle_enclave::ENCLAVE).unwrap()).unwrap();
    let received = prices.me().wait().unwrap();
    let changes: [Change<'_>; 11] = [
        ("tell", &|price| prices.set(price).tell().unwrap()),
        ("try_tell", &|price| prices.set(price).try_tell().unwrap()),
        ("tell_async", &|price| block_on(prices.set(price).tell_async()).unwrap()),
        ("start", &|price| drop(prices.set(price).start().unwrap())),
        ("timed out", &|price| {
            let call = prices.set(price).timeout(Duration::from_millis(1));
            assert_eq!(call.wait(), Err(Error::TimedOut));
        }),
        ("a clone", &|price| prices.clone().set(price).tell().unwrap()),
        ("another handle", &|price| received.set(price).tell().unwrap()),
        ("graph", &|price| drop(set_in_a_graph().run(&prices, price).start().unwrap())),
        ("manual", &|price| prices.set_manually(price).tell().unwrap()),
        ("by a neighbour", &|price| other.tell_set(prices.clone(), price).wait().unwrap()),
        ("by another enclave", &|price| far.tell_set(prices.clone(), price).wait().unwrap()),
    ];
    for (price, (name, change)) in (1..).zip(changes) {
        cache(&prices, 0);
        let held = prices.hold().start().unwrap();
        change(price);
        let asked = prices.price(0).start().unwrap();
        other.release().wait().unwrap();
        assert_eq!((asked.wait(), held.wait()), (Ok(price), Ok(())), "{name}");
    }
}

#[test]
fn a_change_whose_handler_is_suspended_is_not_overtaken() {
    let fixture = Fixture::new();
    let (prices, other) = (fixture.prices(), fixture.prices());
    cache(&prices, 0);
    // Its reply, which is taken later, says nothing about a change that is sent after it.
    let earlier = prices.price(1).start().unwrap();
    prices.set_after_release(7).tell().unwrap();
    assert_eq!(earlier.wait(), Ok(0));
    let asked = prices.price(0).start().unwrap();
    other.release().wait().unwrap();
    assert_eq!(asked.wait(), Ok(7));
}

#[test]
fn a_call_that_overtakes_the_mailbox_does_not_turn_the_cache_back_on() {
    struct Meddler(PricesRef);

    impl Callback for Meddler {
        async fn run(&self) {
            self.0.set(7).tell_async().await.unwrap();
            // The actor awaits this handler, so this call must start ahead of `set`.
            assert_eq!(self.0.price(1).await, Ok(0));
        }
    }

    let fixture = Fixture::new();
    let (prices, other) = (fixture.prices(), fixture.prices());
    let meddler = CallbackRef::serve(&fixture.runtime, Meddler(prices.clone())).unwrap();
    cache(&prices, 0);
    let held = prices.hold().start().unwrap();
    prices.call_back(meddler.clone()).wait().unwrap();
    let asked = prices.price(0).start().unwrap();
    other.release().wait().unwrap();
    assert_eq!((asked.wait(), held.wait()), (Ok(7), Ok(())));
}

#[test]
fn an_answer_that_came_from_another_actor_follows_that_actors_changes() {
    let fixture = Fixture::new();
    let (prices, other) = (fixture.prices(), fixture.prices());
    for (price, forward) in [(1, true), (2, false)] {
        let ask = || prices.price_at(other.clone(), forward).wait();
        assert_eq!(ask(), Ok(price - 1));
        other.set(price).wait().unwrap();
        assert_eq!(ask(), Ok(price));
    }
    cache(&prices, 0);
}

#[test]
fn manual_invalidation_keeps_the_other_answers() {
    let fixture = Fixture::new();
    let prices = fixture.prices();
    [0, 1].into_iter().for_each(|item| cache(&prices, item));
    prices.set_manually(1).wait().unwrap();
    assert_eq!((prices.price(1).wait(), served(&prices)), (Ok(0), 2));
    prices.set_manually(2).tell().unwrap();
    assert_eq!((prices.price(0).wait(), prices.price(1).wait()), (Ok(2), Ok(0)));
    assert_eq!(served(&prices), 3);
}
