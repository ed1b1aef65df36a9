use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::symlink;

use fastsgx_host_io::{serve, Access, Grants};
use fastsgx_io::embedded_io_async::{self, Error as _};
use fastsgx_io::protocol::{Op, Tag, WINDOW};
use fastsgx_io::Error;
use io_enclave::IoRef;

use crate::fixture::*;

#[test]
fn nothing_is_granted_by_default_and_grants_belong_to_one_enclave() {
    let first = Unserved::new();
    assert_eq!(first.actor.listen(any_port()).get(), Err(Error::NotServed));
    let (first, (_listener, address)) = (first.serve(|grants| grants), listener());
    let enclave = first.runtime.load(&io_enclave::ENCLAVE).unwrap();
    let second = IoRef::spawn(&enclave).unwrap();
    assert_eq!(second.listen(any_port()).get(), Err(Error::NotServed));
    serve(&first.runtime, &enclave, Grants::new()).unwrap();
    for (actor, expected) in [(&first.actor, None), (&second, Some(Error::NotGranted))] {
        assert_eq!(actor.listen(any_port()).get().err(), expected);
        assert_eq!(actor.bind(any_port()).get().err(), expected);
        assert_eq!(actor.connect(address.into()).get().err(), expected);
        assert_eq!(actor.open("data/file", "wc").get().err(), expected);
    }
    assert_eq!(Error::NotGranted.kind(), embedded_io_async::ErrorKind::PermissionDenied);
}

#[test]
fn an_address_is_granted_for_one_use_and_one_port() {
    let ((_granted, near), (refused, far)) = (listener(), listener());
    let ((_heard, to), (unheard, not_to)) = (crate::udp::socket(), crate::udp::socket());
    let grants = Grants::new().connect(near).listen(far).bind_udp((LOOPBACK, 0));
    let fixture = Unserved::new().serve(|_| grants.send_to(std::net::SocketAddr::from(to)));
    fixture.actor.connect(near.into()).get().unwrap();
    assert_eq!(fixture.actor.connect(far.into()).get(), Err(Error::NotGranted));
    assert_eq!(fixture.actor.listen(any_port()).get(), Err(Error::NotGranted));
    assert_eq!(fixture.actor.bind(not_to).get(), Err(Error::NotGranted));
    let (socket, _) = fixture.actor.bind(any_port()).get().unwrap();
    fixture.actor.send_to(socket, b"yes", to).get().unwrap();
    assert_eq!(fixture.actor.send_to(socket, b"no", not_to).get(), Err(Error::NotGranted));
    refused.set_nonblocking(true).and(unheard.set_nonblocking(true)).unwrap();
    assert_eq!(refused.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    assert_eq!(unheard.recv(&mut [0; 9]).unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn no_path_leaves_its_directory() {
    let fixture = Fixture::new();
    let (actor, private) = (&fixture.actor, fixture.path("private"));
    fs::write(private.join("secret"), "kept").unwrap();
    fs::write(fixture.path("data/mine"), "mine").unwrap();
    fs::create_dir(private.join("empty")).and(fs::create_dir(fixture.path("data/sub"))).unwrap();
    symlink("../private", fixture.path("data/relative")).unwrap();
    symlink(&private, fixture.path("data/absolute")).unwrap();
    symlink("../private/new", fixture.path("data/dangling")).unwrap();
    symlink("sub/../mine", fixture.path("data/within")).unwrap();
    let absolute = private.to_str().unwrap();
    let ways = ["data/../private", "data/sub/../../private", "data/relative", "data/absolute"];
    for way in ways.into_iter().chain(["private", absolute, &format!("data/{absolute}")]) {
        let [secret, new, empty] = ["secret", "new", "empty"].map(|name| format!("{way}/{name}"));
        let results = [
            actor.open(&secret, "r").get().map(drop),
            actor.open(&secret, "wt").get().map(drop),
            actor.open(&new, "wc").get().map(drop),
            actor.fs("rename", &secret, "data/taken").get(),
            actor.fs("rename", "data/mine", &new).get(),
            actor.fs("remove_file", &secret, "").get(),
            actor.fs("create_dir", &new, "").get(),
            actor.fs("remove_dir", &empty, "").get(),
            actor.fs("sync_dir", way, "").get(),
        ];
        assert_eq!(results, [Err(Error::NotGranted); 9], "{way}");
    }
    assert_eq!(actor.open("data/dangling", "wc").get(), Err(Error::NotGranted));
    for root in ["data", "data/..", "data/sub/.."] {
        assert!(actor.fs("rename", root, "data/moved").get().is_err(), "{root}");
        assert!(actor.fs("remove_dir", root, "").get().is_err(), "{root}");
    }
    assert_eq!(fs::read(private.join("secret")).unwrap(), b"kept");
    assert_eq!(fs::read_dir(&private).unwrap().count(), 2);
    let within = actor.open("data/within", "r").get().unwrap();
    assert_eq!(actor.read(within, 10).get().unwrap(), b"mine");
}

#[test]
fn a_read_only_directory_cannot_be_changed() {
    let fixture = Fixture::new();
    let actor = &fixture.actor;
    fs::write(fixture.path("readonly/book"), "kept")
        .and(fs::write(fixture.path("data/mine"), ""))
        .unwrap();
    for mode in ["w", "a", "rw", "rt", "rc", "rn"] {
        assert_eq!(actor.open("readonly/book", mode).get(), Err(Error::NotGranted), "{mode}");
    }
    for (function, path, to) in [
        ("rename", "readonly/book", "data/book"),
        ("rename", "data/mine", "readonly/book"),
        ("remove_file", "readonly/book", ""),
        ("create_dir", "readonly/new", ""),
        ("remove_dir", "readonly", ""),
    ] {
        assert_eq!(actor.fs(function, path, to).get(), Err(Error::NotGranted), "{function}");
    }
    let book = actor.open("readonly/book", "r").get().unwrap();
    assert_eq!(actor.write(book, b"x", 1).get(), Err(Error::InvalidInput));
    assert_eq!(actor.set_len(book, 0).get(), Err(Error::InvalidInput));
    assert_eq!(actor.read(book, 10).get().unwrap(), b"kept");
}

#[test]
fn past_the_limit_of_handles_a_connection_waits_and_is_not_lost() {
    let fixture = Unserved::new().serve(|grants| grants.max_handles(2));
    let (listener, address) = fixture.actor.listen(any_port()).get().unwrap();
    let file = fixture.actor.open("data/file", "wc").get().unwrap();
    let client = dial(address);
    assert_eq!(fixture.actor.accept(listener).get(), Err(Error::TooManyHandles));
    assert_eq!(fixture.actor.bind(any_port()).get(), Err(Error::TooManyHandles));
    assert_eq!(fixture.actor.open("data/file", "r").get(), Err(Error::TooManyHandles));
    fixture.actor.close(file).get();
    fixture.await_handles(1);
    let (_, [_, peer]) = fixture.actor.accept(listener).get().unwrap();
    assert_eq!(peer, client.local_addr().unwrap().into());
}

#[test]
fn grants_that_make_no_sense_are_refused() {
    let unserved = Unserved::new();
    let refusal =
        |grants| serve(&unserved.runtime, &unserved.enclave, grants).unwrap_err().to_string();
    let dir = |name, path| unserved.grants().dir(name, unserved.path(path), Access::ReadOnly);
    for name in ["", "..", "a/b", "data"] {
        assert!(refusal(dir(name, "readonly")).contains("a name of its own"));
    }
    assert!(refusal(dir("more", "missing")).contains("missing: No such file"));
    assert!(refusal(Grants::new().max_handles(65_537)).contains("65536 is the most"));
    serve(&unserved.runtime, &unserved.enclave, unserved.grants()).unwrap();
    let file = unserved.actor.open("data/file", "wc").get().unwrap();
    assert!(refusal(Grants::new()).contains("served already"));
    unserved.actor.write(file, b"still served", 12).get().unwrap();
    unserved.enclave.unload().unwrap();
    assert!(refusal(Grants::new()).contains("unloaded"));
}

#[test]
fn an_enclave_that_ignores_the_window_loses_its_stream() {
    let (fixture, (listener, address)) = (Fixture::new(), listener());
    let message = |op, bytes: &[u8]| (Tag { op, handle: 0, serial: 0 }.id(), 0, bytes.to_vec());
    let address = fastsgx_io::net::SocketAddr::from(address).to_bytes();
    fixture.actor.forge(vec![message(Op::Connect, &address)]).get();
    let peer = listener.accept().unwrap().0;
    fixture.actor.forge(vec![message(Op::Send, &[0; WINDOW + 1]), message(Op::Close, &[])]).get();
    assert_eq!(rest(&peer).unwrap_err().kind(), ErrorKind::ConnectionReset);
}

#[test]
fn requests_that_break_the_protocol_leave_the_loop_whole_and_within_its_limit() {
    let (fixture, mut random) =
        (Unserved::new().serve(|it| it.max_handles(4)), fastrand::Rng::with_seed(3));
    let (_listener, address) = listener();
    let address = fastsgx_io::net::SocketAddr::from(address).to_bytes();
    let own_socket = crate::udp::socket();
    let contents = |op, random: &mut fastrand::Rng| match (op, random.u8(..6)) {
        (_, 0) => Vec::new(),
        (_, 1) => vec![0xff; 40],
        (Some(Op::Listen | Op::Bind), _) => any_port().to_bytes().into(),
        (Some(Op::Connect), _) => address.into(),
        (Some(Op::SendTo), _) => own_socket.1.to_bytes().into(),
        (Some(Op::ReadAt | Op::WriteAt | Op::SetLen), _) => 9u64.to_le_bytes().into(),
        _ => b"data/file".into(),
    };
    for _ in 0..200 {
        let messages = (0..20).map(|_| {
            let id = random.u64(..31).saturating_sub(4) << 56 | random.u64(..6) << 40;
            let word = [0, 1, 3, 7, 7, u32::MAX][random.usize(..6)];
            (id, word, contents(Tag::from_id(id).map(|tag| tag.op), &mut random))
        });
        fixture.actor.forge(messages.collect()).get();
        assert!(fixture.server.handles() <= 4);
    }
    fixture.enclave.unload().unwrap();
    // This would pass on a panic of the loop's.
    fixture.server.join();
}
