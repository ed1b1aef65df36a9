use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::symlink;

use fastsgx_host_io::{serve, Access, Grants};
use fastsgx_io::embedded_io_async::{self, Error as _};
use fastsgx_io::protocol::{Op, Tag, WINDOW};
use fastsgx_io::Error;
use io_enclave::PuppetRef;

use crate::rig::*;

#[test]
fn nothing_is_granted_by_default_and_grants_belong_to_one_enclave() {
    let first = Stage::new();
    assert_eq!(first.puppet.listen(any_port()).get(), Err(Error::NotServed));
    let (first, (_listener, address)) = (first.serve(|grants| grants), listener());
    let enclave = first.runtime.load(&io_enclave::ENCLAVE).unwrap();
    let second = PuppetRef::spawn(&enclave).unwrap();
    assert_eq!(second.listen(any_port()).get(), Err(Error::NotServed));
    serve(&first.runtime, &enclave, Grants::new()).unwrap();
    for (puppet, expected) in [(&first.puppet, None), (&second, Some(Error::NotGranted))] {
        assert_eq!(puppet.listen(any_port()).get().err(), expected);
        assert_eq!(puppet.bind(any_port()).get().err(), expected);
        assert_eq!(puppet.connect(address.into()).get().err(), expected);
        assert_eq!(puppet.open("data/file", "wc").get().err(), expected);
    }
    assert_eq!(Error::NotGranted.kind(), embedded_io_async::ErrorKind::PermissionDenied);
}

#[test]
fn an_address_is_granted_for_one_use_and_one_port() {
    let ((_granted, near), (refused, far)) = (listener(), listener());
    let ((_heard, to), (unheard, not_to)) = (crate::udp::socket(), crate::udp::socket());
    let grants = Grants::new().connect(near).listen(far).bind_udp((LOOPBACK, 0));
    let rig = Stage::new().serve(|_| grants.send_to(std::net::SocketAddr::from(to)));
    rig.puppet.connect(near.into()).get().unwrap();
    assert_eq!(rig.puppet.connect(far.into()).get(), Err(Error::NotGranted));
    assert_eq!(rig.puppet.listen(any_port()).get(), Err(Error::NotGranted));
    assert_eq!(rig.puppet.bind(not_to).get(), Err(Error::NotGranted));
    let (socket, _) = rig.puppet.bind(any_port()).get().unwrap();
    rig.puppet.send_to(socket, b"yes", to).get().unwrap();
    assert_eq!(rig.puppet.send_to(socket, b"no", not_to).get(), Err(Error::NotGranted));
    refused.set_nonblocking(true).and(unheard.set_nonblocking(true)).unwrap();
    assert_eq!(refused.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    assert_eq!(unheard.recv(&mut [0; 9]).unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn no_path_leaves_its_directory() {
    let rig = Rig::new();
    let (puppet, private) = (&rig.puppet, rig.path("private"));
    fs::write(private.join("secret"), "kept").unwrap();
    fs::write(rig.path("data/mine"), "mine").unwrap();
    fs::create_dir(private.join("empty")).and(fs::create_dir(rig.path("data/sub"))).unwrap();
    symlink("../private", rig.path("data/relative")).unwrap();
    symlink(&private, rig.path("data/absolute")).unwrap();
    symlink("../private/new", rig.path("data/dangling")).unwrap();
    symlink("sub/../mine", rig.path("data/within")).unwrap();
    let absolute = private.to_str().unwrap();
    let ways = ["data/../private", "data/sub/../../private", "data/relative", "data/absolute"];
    for way in ways.into_iter().chain(["private", absolute, &format!("data/{absolute}")]) {
        let [secret, new, empty] = ["secret", "new", "empty"].map(|name| format!("{way}/{name}"));
        let results = [
            puppet.open(&secret, "r").get().map(drop),
            puppet.open(&secret, "wt").get().map(drop),
            puppet.open(&new, "wc").get().map(drop),
            puppet.fs("rename", &secret, "data/taken").get(),
            puppet.fs("rename", "data/mine", &new).get(),
            puppet.fs("remove_file", &secret, "").get(),
            puppet.fs("create_dir", &new, "").get(),
            puppet.fs("remove_dir", &empty, "").get(),
            puppet.fs("sync_dir", way, "").get(),
        ];
        assert_eq!(results, [Err(Error::NotGranted); 9], "{way}");
    }
    assert_eq!(puppet.open("data/dangling", "wc").get(), Err(Error::NotGranted));
    for root in ["data", "data/..", "data/sub/.."] {
        assert!(puppet.fs("rename", root, "data/moved").get().is_err(), "{root}");
        assert!(puppet.fs("remove_dir", root, "").get().is_err(), "{root}");
    }
    assert_eq!(fs::read(private.join("secret")).unwrap(), b"kept");
    assert_eq!(fs::read_dir(&private).unwrap().count(), 2);
    let within = puppet.open("data/within", "r").get().unwrap();
    assert_eq!(puppet.read(within, 10).get().unwrap(), b"mine");
}

#[test]
fn a_read_only_directory_cannot_be_changed() {
    let rig = Rig::new();
    let puppet = &rig.puppet;
    fs::write(rig.path("shelf/book"), "kept").and(fs::write(rig.path("data/mine"), "")).unwrap();
    for mode in ["w", "rw", "rt", "rc", "rn"] {
        assert_eq!(puppet.open("shelf/book", mode).get(), Err(Error::NotGranted), "{mode}");
    }
    for (function, path, to) in [
        ("rename", "shelf/book", "data/book"),
        ("rename", "data/mine", "shelf/book"),
        ("remove_file", "shelf/book", ""),
        ("create_dir", "shelf/new", ""),
        ("remove_dir", "shelf", ""),
    ] {
        assert_eq!(puppet.fs(function, path, to).get(), Err(Error::NotGranted), "{function}");
    }
    let book = puppet.open("shelf/book", "r").get().unwrap();
    assert_eq!(puppet.write(book, b"x", 1).get(), Err(Error::InvalidInput));
    assert_eq!(puppet.set_len(book, 0).get(), Err(Error::InvalidInput));
    assert_eq!(puppet.read(book, 10).get().unwrap(), b"kept");
}

#[test]
fn past_the_limit_of_handles_a_connection_waits_and_is_not_lost() {
    let rig = Stage::new().serve(|grants| grants.max_handles(2));
    let (listener, address) = rig.puppet.listen(any_port()).get().unwrap();
    let file = rig.puppet.open("data/file", "wc").get().unwrap();
    let client = dial(address);
    assert_eq!(rig.puppet.accept(listener).get(), Err(Error::TooManyHandles));
    assert_eq!(rig.puppet.bind(any_port()).get(), Err(Error::TooManyHandles));
    assert_eq!(rig.puppet.open("data/file", "r").get(), Err(Error::TooManyHandles));
    rig.puppet.close(file).get();
    rig.await_handles(1);
    let (_, [_, peer]) = rig.puppet.accept(listener).get().unwrap();
    assert_eq!(peer, client.local_addr().unwrap().into());
}

#[test]
fn grants_that_make_no_sense_are_refused() {
    let stage = Stage::new();
    let refusal = |grants| serve(&stage.runtime, &stage.enclave, grants).unwrap_err().to_string();
    let dir = |name, path| stage.grants().dir(name, stage.path(path), Access::ReadOnly);
    for name in ["", "..", "a/b", "data"] {
        assert!(refusal(dir(name, "shelf")).contains("a name of its own"));
    }
    assert!(refusal(dir("more", "missing")).contains("missing: No such file"));
    assert!(refusal(Grants::new().max_handles(65_537)).contains("65536 is the most"));
    serve(&stage.runtime, &stage.enclave, stage.grants()).unwrap();
    let file = stage.puppet.open("data/file", "wc").get().unwrap();
    assert!(refusal(Grants::new()).contains("served already"));
    stage.puppet.write(file, b"still served", 12).get().unwrap();
    stage.enclave.unload().unwrap();
    assert!(refusal(Grants::new()).contains("unloaded"));
}

#[test]
fn an_enclave_that_ignores_the_window_loses_its_stream() {
    let (rig, (listener, address)) = (Rig::new(), listener());
    let parcel = |op, bytes: &[u8]| (Tag { op, handle: 0, serial: 0 }.id(), 0, bytes.to_vec());
    let address = fastsgx_io::net::SocketAddr::from(address).to_bytes();
    rig.puppet.forge(vec![parcel(Op::Connect, &address)]).get();
    let peer = listener.accept().unwrap().0;
    rig.puppet.forge(vec![parcel(Op::Send, &[0; WINDOW + 1]), parcel(Op::Close, &[])]).get();
    assert_eq!(rest(&peer).unwrap_err().kind(), ErrorKind::ConnectionReset);
}

#[test]
fn requests_that_break_the_protocol_leave_the_loop_whole_and_within_its_limit() {
    let (rig, mut random) =
        (Stage::new().serve(|it| it.max_handles(4)), fastrand::Rng::with_seed(3));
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
        let parcels = (0..20).map(|_| {
            let id = random.u64(..28).saturating_sub(4) << 56 | random.u64(..6) << 40;
            let word = [0, 1, 3, 7, 7, u32::MAX][random.usize(..6)];
            (id, word, contents(Tag::from_id(id).map(|tag| tag.op), &mut random))
        });
        rig.puppet.forge(parcels.collect()).get();
        assert!(rig.server.handles() <= 4);
    }
    rig.enclave.unload().unwrap();
    // This would pass on a panic of the loop's.
    rig.server.join();
}
