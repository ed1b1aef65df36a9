//! Someone between the client and the enclave gets nothing, and is noticed.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use fastsgx::{Cause, Error};
use fastsgx_client::{Certificate, Connect, Options, Refusal, Verifier};
use fastsgx_verify::__private::attested_certificate;
use p256::pkcs8::EncodePrivateKey;
use remote_enclave::store::StoreRef;
use remote_enclave::{Setup, Trust};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ServerConfig, ServerConnection};
use test_helpers::os::Region;
use test_helpers::{assert_says, until};

use crate::fixture::{
    certificate, connect, contains, read_until_closed, request, tcp, Get, Machine,
};

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
enum Direction {
    ToServer,
    ToClient,
}

/// Gets a record, and gives the bytes to pass on in its place, or none to cut the connection.
type Edit = Box<dyn FnMut(Direction, Vec<u8>) -> Option<Vec<u8>> + Send>;

/// Takes one connection, and passes its records on.
struct Relay {
    address: String,
    state: Arc<Mutex<State>>,
}

struct State {
    edit: Edit,
    /// All that it was sent, by direction.
    seen: [Vec<u8>; 2],
}

impl Relay {
    fn to(server: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let state = Arc::new(Mutex::new(State {
            edit: Box::new(|_, record| Some(record)),
            seen: Default::default(),
        }));
        let relay =
            Self { address: listener.local_addr().unwrap().to_string(), state: Arc::clone(&state) };
        let server = tcp(server);
        thread::spawn(move || {
            let (client, _) = listener.accept().unwrap();
            thread::scope(|scope| {
                scope.spawn(|| pass(&client, &server, Direction::ToServer, &state));
                pass(&server, &client, Direction::ToClient, &state);
            });
        });
        relay
    }

    fn edit(&self, edit: impl FnMut(Direction, Vec<u8>) -> Option<Vec<u8>> + Send + 'static) {
        self.state.lock().unwrap().edit = Box::new(edit);
    }

    fn seen(&self, direction: Direction) -> Vec<u8> {
        self.state.lock().unwrap().seen[direction as usize].clone()
    }
}

fn pass(
    mut from: &TcpStream,
    mut to: &TcpStream,
    direction: Direction,
    state: &Mutex<State>,
) -> Option<()> {
    to.set_nodelay(true).ok();
    let mut next = || {
        let mut record = vec![0; 5];
        from.read_exact(&mut record).ok()?;
        record.resize(5 + usize::from(u16::from_be_bytes([record[3], record[4]])), 0);
        from.read_exact(&mut record[5..]).ok()?;
        let mut state = state.lock().unwrap();
        state.seen[direction as usize].extend(&record);
        let edited = (state.edit)(direction, record);
        drop(state);
        to.write_all(&edited?).ok()
    };
    while next().is_some() {}
    to.shutdown(Shutdown::Write).ok()
}

const MARKER: &[u8; 8] = b"m4Rk3r!?";

fn region_has_marker(region: &Region) -> bool {
    // However a run of markers is aligned, one of its words is some rotation of the marker.
    let rotations = std::array::from_fn::<_, 8, _>(|bytes| {
        u64::from_le_bytes(*MARKER).rotate_left(8 * bytes as u32)
    });
    region
        .resident_pages()
        .into_iter()
        .flatten()
        .any(|word| rotations.contains(&word.load(Relaxed)))
}

#[test]
fn a_marker_from_a_client_is_never_in_the_region_or_on_the_socket() {
    let machine = Machine::new();
    let (relay, region) =
        (Relay::to(&machine.serve(Setup::default())), Region::of(&machine.runtime));
    let (store, is_over) = (connect(&relay.address), AtomicBool::new(false));
    thread::scope(|scope| {
        let host = scope.spawn(|| {
            std::iter::from_fn(|| (!is_over.load(SeqCst)).then(|| region_has_marker(&region)))
                .any(|found| found)
        });
        for count in [2, 3, 8, 100, 20_000] {
            store.put(1, MARKER.repeat(count)).tell().unwrap();
            assert!(store.get(1).get() == Some(MARKER.repeat(count)));
            assert!(store.memoized(1).wait() == Ok(Some(MARKER.repeat(count))));
        }
        is_over.store(true, SeqCst);
        assert!(!host.join().unwrap() && !region_has_marker(&region));
    });
    for seen in [Direction::ToServer, Direction::ToClient].map(|direction| relay.seen(direction)) {
        assert!(seen.len() > 160_000 && !contains(&seen, MARKER));
    }
    // The search does find a marker that the host itself sends.
    machine.service.unseal(&MARKER.repeat(100)).get().unwrap_err();
    assert!(region_has_marker(&region));
}

#[test]
fn an_altered_repeated_or_cut_record_ends_the_connection_and_runs_nothing_twice() {
    let machine = Machine::new();
    type Change = fn(Vec<u8>) -> Option<Vec<u8>>;
    let edits: [Change; 4] = [
        |mut record| {
            record[6] ^= 1;
            Some(record)
        },
        |record| Some(record.repeat(2)),
        |record| Some([&record[..record.len() - 1], &record[..]].concat()),
        |_| None,
    ];
    for (number, edit) in edits.into_iter().enumerate() {
        for target in [Direction::ToServer, Direction::ToClient] {
            let address = machine.serve(Setup::default());
            let relay = Relay::to(&address);
            let store = connect(&relay.address);
            relay.edit(
                move |direction, record| {
                    if direction == target {
                        edit(record)
                    } else {
                        Some(record)
                    }
                },
            );
            let (first, is_repeat) = (store.push(1).wait(), number == 1);
            assert!(first.is_err() || is_repeat, "{number} {target:?}");
            let error = first.and_then(|()| store.get(1).wait()).unwrap_err();
            let (Error::Disconnected { cause, .. } | Error::Closed { cause, .. }) = error else {
                panic!("{error}")
            };
            assert_eq!(cause, Cause::ConnectionLost);
            let (has_run, direct) = (is_repeat || target == Direction::ToClient, connect(&address));
            until("it has run once, or not at all", || {
                direct.words().get().len() == usize::from(has_run)
            });
        }
    }
}

#[test]
fn a_relay_that_passes_nothing_on_is_taken_for_lost() {
    let machine = Machine::new();
    let relay = Relay::to(&machine.serve(Setup::default()));
    let options =
        Options::new(Verifier::any_test_enclave()).silence_timeout(Duration::from_millis(200));
    let store = StoreRef::connect(&relay.address, options.clone()).unwrap();
    relay.edit(|_, _| Some(Vec::new()));
    assert!(matches!(store.get(1).wait(), Err(Error::Disconnected { .. })));

    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let options = options.connect_timeout(Duration::from_millis(50));
    let connected = StoreRef::connect(&silent.local_addr().unwrap().to_string(), options);
    assert_eq!(connected, Err(fastsgx_client::Error::TimedOut));
}

#[test]
fn a_recorded_session_is_of_no_use_against_either_end() {
    let machine = Machine::new();
    let address = machine.serve(Setup::default());
    let relay = Relay::to(&address);
    connect(&relay.address).push(1).get();

    let mut again = tcp(&address);
    again.write_all(&relay.seen(Direction::ToServer)).unwrap();
    read_until_closed(again);
    assert_eq!(connect(&address).words().get(), [1]);

    let (impostor, mut recorded) = (Relay::to(&address), Some(relay.seen(Direction::ToClient)));
    impostor.edit(move |direction, record| {
        Some(if direction == Direction::ToClient { recorded.take()? } else { record })
    });
    let refused = StoreRef::connect(&impostor.address, Verifier::any_test_enclave());
    assert!(matches!(refused, Err(fastsgx_client::Error::Protocol(_))), "{refused:?}");
}

#[test]
fn a_downgraded_or_altered_hello_fails_the_handshake() {
    // The extension that lists a client's versions, and the one with the server's choice.
    const OFFERED: &[u8] = &[0, 43, 0, 3, 2, 3, 4];
    const CHOSEN: &[u8] = &[0, 43, 0, 2, 3, 4];
    // The first two of the client's cipher suites.
    const SUITES: &[u8] = &[0x13, 1, 0x13, 2];
    let machine = Machine::new();
    let address = machine.serve(Setup::default());
    for (target, part) in [
        (Direction::ToServer, OFFERED),
        (Direction::ToClient, CHOSEN),
        (Direction::ToServer, SUITES),
    ] {
        let relay = Relay::to(&address);
        relay.edit(move |direction, mut record| {
            if let (true, Some(start)) =
                (direction == target, record.windows(part.len()).position(|it| it == part))
            {
                record[start + part.len() - 1] -= 1;
            }
            Some(record)
        });
        let refused = StoreRef::connect(&relay.address, Verifier::any_test_enclave()).unwrap_err();
        assert!(
            matches!(refused, fastsgx_client::Error::Alert(_) | fastsgx_client::Error::Protocol(_)),
            "{refused}"
        );
    }
}

#[test]
fn a_relay_that_ends_tls_with_a_key_of_its_own_is_sent_nothing() {
    let machine = Machine::new();
    let genuine = certificate(&machine.serve(Setup::default()));
    let (key, parsed) = (
        p256::ecdsa::SigningKey::from_slice(&[7; 32]).unwrap(),
        Certificate::parse(&genuine).unwrap(),
    );
    let with_own_key =
        attested_certificate(&key, parsed.quote(), &parsed.collateral().unwrap()).unwrap();
    for (shown, expected) in
        [(with_own_key, Refusal::KeyNotQuoted.to_string()), (genuine, "BadSignature".into())]
    {
        let provider = Arc::new(fastsgx_tls::__private::provider());
        let der = PrivatePkcs8KeyDer::from(key.to_pkcs8_der().unwrap().as_bytes().to_vec());
        let key = CertifiedKey::new(
            vec![shown.into()],
            provider.key_provider.load_private_key(der.into()).unwrap(),
        );
        let builder = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap();
        let config =
            builder.with_no_client_auth().with_cert_resolver(Arc::new(SingleCertAndKey::from(key)));
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let impostor = thread::spawn(move || {
            let mut connection = ServerConnection::new(Arc::new(config)).unwrap();
            connection.complete_io(&mut listener.accept().unwrap().0).is_err()
                && connection.is_handshaking()
        });
        assert_says(
            StoreRef::connect(&address, Verifier::any_test_enclave()).unwrap_err(),
            &[&expected],
        );
        assert!(impostor.join().unwrap(), "it never had a session");
    }
}

#[test]
fn an_enclave_that_reads_a_cut_stream_gets_an_error_and_no_end() {
    let (first, second) = (Machine::new(), Machine::new());
    let (relay, mut passed) = (Relay::to(&first.serve_http(Trust::Anyone)), 0);
    relay.edit(move |_, record| {
        passed += record.len();
        (passed < 100_000).then_some(record)
    });
    let reply =
        second.service.request(&relay.address, Trust::OwnSigner, &request("/down/200000")).get();
    assert_eq!(reply, Err(fastsgx_client::Error::Truncated));
}
