//! The server beside, under and behind Debian's programs.

use std::collections::BTreeSet;
use std::net::SocketAddr;

use cache_peers::{program, Peer};

use crate::client::{value, Client};
use crate::script::{frame, Script};
use crate::server::Server;

#[test]
#[cfg_attr(not(peers), ignore = "needs Debian's programs, and FASTSGX_SKIP_NOTHING")]
fn memccapable_passes_all_54_tests_as_it_does_with_memcached() {
    let (ours, theirs) = (Server::start(&[]), Peer::memcached(&[]).unwrap());
    for address in [ours.address, theirs.address] {
        let mut command = program("memccapable").unwrap();
        command.args(["-h", "127.0.0.1", "-p", &address.port().to_string(), "-t", "60", "-v"]);
        let output = command.output().unwrap();
        let passes = String::from_utf8_lossy(&output.stdout).matches("[pass]").count();
        assert!(output.status.success() && passes == 54, "{output:?}");
    }
}

/// memcached without the other threads that hold items at random. It copies a counter that is held,
/// which changes the counter's padding and `total_items`.
fn steady_memcached(options: &[&str]) -> Peer {
    let steady = ["-t", "1", "-o", "no_lru_maintainer,no_lru_crawler"];
    Peer::memcached(&[options, &steady].concat()).unwrap()
}

/// A connection on which each request is followed by a marker, whose reply ends its replies.
struct Marked {
    address: SocketAddr,
    client: Client,
    marker: Vec<u8>,
    ending: Vec<u8>,
}

impl Marked {
    fn new(address: SocketAddr, binary: bool) -> Self {
        let mut client = Client::connect(address);
        let (marker, ending) = if binary {
            let marker = frame(0x0a, u32::MAX, 0, b"", b"", b"");
            (marker.clone(), [&[0x81], &marker[1..]].concat())
        } else {
            (b"version\r\n".into(), (client.ask("version") + "\r\n").into())
        };
        Self { address, client, marker, ending }
    }

    /// The replies, and whether the connection stayed open. If not, there is a new one.
    fn exchange(&mut self, request: &[u8]) -> (Vec<u8>, bool) {
        self.client.send([request, &self.marker].concat());
        let outcome = self.client.read_until(&self.ending);
        if !outcome.1 {
            self.client = Client::connect(self.address);
        }
        outcome
    }
}

/// Whether `key` holds a number of 2^63 or more. memcached searches past the end of such a counter
/// for a minus, so whether it takes it depends on what is left in its memory.
fn is_huge(text: &mut Marked, key: &str) -> bool {
    let reply = text.exchange(format!("get {key}\r\n").as_bytes()).0;
    let reply = String::from_utf8_lossy(&reply[..reply.len().min(600)]);
    let word = reply.lines().nth(1).and_then(|value| value.split_whitespace().next());
    word.and_then(|word| word.parse::<u64>().ok()).is_some_and(|number| number >= 1 << 63)
}

fn show(bytes: &[u8]) -> String {
    format!("{} ({} bytes)", bytes[..bytes.len().min(400)].escape_ascii(), bytes.len())
}

/// `CACHE_SEEDS` asks for more than the usual number of sequences.
#[test]
#[cfg_attr(not(peers), ignore = "needs Debian's programs, and FASTSGX_SKIP_NOTHING")]
fn random_requests_get_the_same_bytes_from_both_servers() {
    let theirs = steady_memcached(&["-m", "512"]);
    let server = Server::start(&[]);
    let connect = |address| [false, true].map(|binary| Marked::new(address, binary));
    let (mut ours, mut reference) = (connect(server.address), connect(theirs.address));
    let (mut cas, mut statuses) = (0, BTreeSet::new());
    for seed in 0..std::env::var("CACHE_SEEDS").map_or(4, |count| count.parse().unwrap()) {
        let mut script = Script::new(seed, true);
        for step in 0..2000 {
            // The two protocols take turns on the same items.
            let protocol = step / 20 % 2;
            script.cas = cas;
            let request = script.request(protocol == 1);
            if script.counter.as_ref().is_some_and(|key| is_huge(&mut ours[0], key)) {
                continue;
            }
            let got = ours[protocol].exchange(&request);
            let wanted = reference[protocol].exchange(&request);
            if got != wanted {
                let [request, a, b] = [&request, &got.0, &wanted.0].map(|bytes| show(bytes));
                panic!("seed {seed}: {request}\n  got {a} {}\n  not {b} {}", got.1, wanted.1);
            }
            if let Some(header) = got.0.first_chunk::<24>().filter(|_| protocol == 1) {
                cas = cas.max(u64::from_be_bytes(*header.last_chunk().unwrap()));
                statuses.insert(header[7]);
            }
        }
    }
    assert!(statuses.into_iter().eq([0, 1, 2, 3, 4, 5, 6, 0x81]), "the script has got narrower");
}

#[test]
#[cfg_attr(not(peers), ignore = "needs Debian's programs, and FASTSGX_SKIP_NOTHING")]
fn the_same_requests_move_the_same_counters() {
    let (ours, theirs) = (Server::start(&[]), steady_memcached(&[]));
    let names =
        "cmd_get cmd_set cmd_flush cmd_touch get_hits get_misses delete_hits delete_misses \
        incr_hits incr_misses decr_hits decr_misses cas_hits cas_misses cas_badval touch_hits \
        touch_misses curr_items total_items limit_maxbytes";
    let requests = "flush_all\r\nset a 0 0 1\r\n5\r\ncas a 0 0 1 2\r\n6\r\ncas a 0 0 1 2\r\n7\r\n\
        cas b 0 0 1 2\r\n7\r\nadd b 0 0 1\r\n1\r\nadd c 0 0 1\r\n1\r\nget a b c d\r\ngat 0 a d e\r\n\
        touch a 0\r\nincr a 1\r\nincr a 1\r\nincr d 1\r\ndecr a 1\r\ndecr d 1\r\ndelete c\r\n\
        delete c\r\ndelete d\r\n";
    let [ours, theirs] = [ours.address, theirs.address].map(|address| {
        let mut marked = Marked::new(address, false);
        marked.exchange(requests.as_bytes());
        names.split(' ').map(|name| (name, marked.client.stat(name))).collect::<Vec<_>>()
    });
    assert_eq!(ours, theirs);
    assert!(ours.iter().all(|(_, count)| *count > 0), "{ours:?}");
}

#[test]
#[cfg_attr(not(peers), ignore = "needs Debian's programs, and FASTSGX_SKIP_NOTHING")]
fn three_servers_behind_nutcracker_hold_one_key_space() {
    let servers = [(); 3].map(|()| Server::start(&[]));
    let proxy = Peer::nutcracker(&servers.each_ref().map(|server| server.address)).unwrap();
    let mut client = Client::connect(proxy.address);
    (0..300).for_each(|key| client.set(key, &value(key, key * 7)));
    let all = Client::connect(proxy.address).get(0..310);
    assert!(all.into_iter().eq((0..300).map(|key| (key, value(key, key * 7)))));

    let shares = servers.each_ref().map(|server| server.client().get(0..300).into_keys());
    assert!(shares.iter().all(|share| share.len() > 50), "the keys are not spread");
    let mut keys: Vec<_> = shares.into_iter().flatten().collect();
    keys.sort();
    assert!(keys.into_iter().eq(0..300), "each key is on exactly one server");

    client.set(0, b"41");
    assert_eq!([client.ask("incr 0 1"), client.ask("delete 1")], ["42", "DELETED"]);
    assert!(client.get([0, 1]).into_iter().eq([(0, b"42".into())]));
}
