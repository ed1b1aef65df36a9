//! Ordinary certificates, at either end, and names.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use fastsgx_client::{Connect, Credentials, Error, Options, PrivateKey, Refusal, Verifier};
use fastsgx_host::Backend;
use fastsgx_host_io::Grants;
use fastsgx_tls::Roots;
use remote_enclave::store::StoreRef;
use remote_enclave::{ServiceRef, Setup, Trust};
use test_helpers::{assert_says, patient};

use crate::authority::{Authority, P256, P384, RSA};
use crate::fixture::{address, contains, loopback, request, Get, Machine, LOOPBACK};

/// `openssl s_server`, which answers any request with a page about the connection. It is killed when dropped.
struct Server(Child, u16);

impl Server {
    fn start(authority: &Authority, name: &str) -> Self {
        let mut command = authority.openssl(&format!(
            "s_server -www -accept 127.0.0.1:0 -cert {name}.pem -key {name}.key"
        ));
        let mut child = command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(child.stdout.as_mut().unwrap()).lines();
        let port =
            lines.find_map(|line| line.unwrap().strip_prefix("ACCEPT 127.0.0.1:")?.parse().ok());
        Self(child, port.unwrap())
    }

    /// What an enclave that trusts `roots` gets from it under the name `localhost`.
    fn page(&self, trust: Trust) -> Result<Vec<u8>, Error> {
        let machine = Machine::granted(Grants::new().connect_to("localhost", self.1));
        machine.service.request(&format!("localhost:{}", self.1), trust, &request("/")).get()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

fn roots(authority: &Authority) -> Trust {
    Trust::Roots(authority.read("ca.pem"))
}

#[test]
#[cfg_attr(not(peers), ignore = "needs openssl; set FASTSGX_SKIP_NOTHING=1")]
fn an_enclave_reaches_an_ordinary_server_by_name_with_each_kind_of_key() {
    let [rsa, p384, p256] = [RSA, P384, P256].map(Authority::new);
    let pss = "-sigopt rsa_padding_mode:pss -sigopt rsa_pss_saltlen:digest";
    for (authority, key, signing) in [
        (&rsa, RSA, "-sha256"),
        (&rsa, P256, "-sha384"),
        (&rsa, P256, "-sha512"),
        (&rsa, P384, &format!("-sha256 {pss}")),
        (&rsa, P256, &format!("-sha384 {pss}")),
        (&rsa, P256, &format!("-sha512 {pss}")),
        (&p384, P256, "-sha256"),
        (&p384, P256, "-sha384"),
        (&p256, P256, "-sha384"),
    ] {
        authority.issue("localhost", key, signing);
        let page = Server::start(authority, "localhost").page(roots(authority));
        assert!(contains(
            &page.unwrap_or_else(|error| panic!("{key} {signing}: {error}")),
            b"TLSv1.3"
        ));
    }
}

#[test]
#[cfg_attr(not(peers), ignore = "needs openssl; set FASTSGX_SKIP_NOTHING=1")]
fn an_ordinary_server_is_refused_for_its_root_its_name_its_dates_or_its_lack_of_a_quote() {
    let (authority, other) = (Authority::new(P256), Authority::new(P256));
    authority.issue("localhost", P256, "");
    let server = Server::start(&authority, "localhost");
    assert!(matches!(server.page(roots(&other)), Err(Error::Certificate(_))));
    assert_eq!(server.page(Trust::OwnSigner), Err(Error::Untrusted(Refusal::NoQuote)));
    authority.issue("elsewhere", P256, "");
    assert_says(
        Server::start(&authority, "elsewhere").page(roots(&authority)).unwrap_err(),
        &["for another name"],
    );
    authority.issue("localhost", P256, "-days -1");
    assert_says(
        Server::start(&authority, "localhost").page(roots(&authority)).unwrap_err(),
        &["xpired"],
    );
}

#[test]
#[cfg_attr(not(peers), ignore = "needs openssl and curl; set FASTSGX_SKIP_NOTHING=1")]
fn an_enclave_serves_under_an_ordinary_certificate_for_a_key_that_it_has_sealed() {
    let (authority, first) = (Authority::new(P256), Machine::without_quotes(loopback()));
    let (key, names) =
        (first.service.new_key().get().unwrap(), vec!["localhost".into(), "127.0.0.1".into()]);
    let chain = authority.sign(
        "server",
        &first.service.certificate_request(&key, names).get().unwrap(),
        "",
    );
    assert_says(
        first.service.certificate_request(&key, vec!["a,O=b".into()]).get().unwrap_err(),
        &["neither a DNS name"],
    );
    let other_key = first.service.new_key().get().unwrap();
    assert_says(
        first
            .service
            .serve_http(Trust::Anyone, Some((chain.clone(), other_key)))
            .get()
            .unwrap_err(),
        &["another key"],
    );
    drop(first);

    let second = Machine::without_quotes(loopback());
    let port = second.service.serve_http(roots(&authority), Some((chain, key))).get().unwrap();
    authority.issue("alice", RSA, "");
    let curl = |options: &str| {
        let mut command = Command::new("curl");
        command.current_dir(&authority.0).args([
            "--silent",
            "--noproxy",
            "*",
            "--cacert",
            "ca.pem",
        ]);
        command
            .args(options.split_whitespace())
            .arg(format!("https://{}/", address(port)))
            .output()
            .unwrap()
    };
    assert_eq!(curl("--cert alice.pem --key alice.key").stdout, b"CN=alice");
    assert!(!curl("").status.success());
}

#[test]
#[cfg_attr(not(peers), ignore = "needs openssl; set FASTSGX_SKIP_NOTHING=1")]
fn a_server_that_wants_a_client_certificate_names_its_caller_and_refuses_others() {
    let (machine, authority, other) = (Machine::new(), Authority::new(P256), Authority::new(P256));
    let address = machine.serve(Setup { clients: roots(&authority), ..Setup::default() });
    let connect = |authority: &Authority| {
        authority.issue("alice", P256, "");
        let key = PrivateKey::from_pem(&authority.read("alice.key")).unwrap();
        let credentials = Credentials::new(&authority.read("alice.pem"), &key).unwrap();
        StoreRef::connect(
            &address,
            Options::new(Verifier::any_test_enclave()).credentials(credentials),
        )
    };
    let store = connect(&authority).unwrap();
    assert_eq!(store.who().get(), "CN=alice");
    assert_says(store.secret().wait().unwrap_err(), &["attested"]);
    assert!(matches!(connect(&other), Err(Error::Alert(_))));
    assert_says(
        StoreRef::connect(&address, Verifier::any_test_enclave()).unwrap_err(),
        &["needs one"],
    );
}

#[test]
#[cfg_attr(not(peers), ignore = "needs openssl; set FASTSGX_SKIP_NOTHING=1")]
fn pem_is_read_as_editors_save_it_and_anything_else_is_named() {
    let authority = Authority::new(P256);
    authority.issue("alice", P256, "");
    let (chain, key) = (authority.read("alice.pem"), authority.read("alice.key"));
    let saved: [fn(&str) -> String; 4] = [
        |pem| format!("\u{feff}{pem}"),
        |pem| pem.replace('\n', "\r\n"),
        |pem| pem.trim_end().into(),
        |pem| format!("A note, and a blank line.\n\n{pem}\n\n"),
    ];
    for save in saved {
        Roots::from_pem(&save(&chain)).unwrap();
        Credentials::new(&save(&chain), &PrivateKey::from_pem(&save(&key)).unwrap()).unwrap();
    }
    assert_says(Roots::from_pem(&key).unwrap_err(), &["no certificate"]);
    assert_says(Roots::from_pem(&chain[..100]).unwrap_err(), &["damaged"]);
    assert_says(PrivateKey::from_pem(&chain).unwrap_err(), &["no private key"]);
    authority.issue("bob", P384, "");
    assert_says(
        PrivateKey::from_pem(&authority.read("bob.key")).unwrap_err(),
        &["not a P-256 key"],
    );
}

/// Never replace the sample: users have keys like it. A real CPU's keys cannot be kept, so it is the embedded back end's.
#[test]
#[cfg_attr(built_for_hardware, ignore = "needs the embedded back end")]
fn the_kept_sample_of_a_sealed_key_still_opens_as_the_same_key() {
    let runtime = patient().backend(Backend::Embedded).build().unwrap();
    let service = ServiceRef::spawn(&runtime.load(&remote_enclave::ENCLAVE).unwrap()).unwrap();
    let request =
        service.certificate_request(include_bytes!("key-1.sealed"), vec!["sample".into()]);
    assert_eq!(request.get().unwrap(), include_str!("key-1.csr"));
}

#[test]
fn a_name_is_looked_up_only_under_a_grant_which_then_opens_only_that_port() {
    use fastsgx_io::Error::{InvalidInput, NotGranted};
    let server = Machine::new();
    let (port, other) =
        [(); 2].map(|()| server.service.serve_http(Trust::Anyone, None).get().unwrap()).into();
    assert_eq!(server.service.resolve("localhost", port).get(), Err(NotGranted));

    let client = Machine::granted(Grants::new().connect_to("localhost", port));
    let reach = |port| {
        client.service.request(&address(port), Trust::OwnSigner, &request("/")).get().map(drop)
    };
    assert_eq!(reach(port), Err(Error::Io(NotGranted)));
    assert!(client
        .service
        .resolve("LocalHost", port)
        .get()
        .unwrap()
        .contains(&(LOOPBACK, port).into()));
    assert_eq!((reach(port), reach(other)), (Ok(()), Err(Error::Io(NotGranted))));
    assert_eq!(client.service.resolve("localhost", other).get(), Err(NotGranted));

    let curious = Machine::granted(Grants::new().look_up_any_name());
    assert!(curious.service.resolve("localhost", port).get().is_ok());
    let of_another = fastsgx_io::protocol::ResolverRef::lookup(&curious.runtime).unwrap();
    assert_eq!(of_another.resolve("localhost", port).get(), Err(NotGranted));
    assert_eq!(curious.service.resolve("a\nb", port).get(), Err(InvalidInput));
    let reached =
        curious.service.request(&format!("localhost:{port}"), Trust::OwnSigner, &[]).get();
    assert_eq!(reached, Err(Error::Io(NotGranted)));

    let enclave = curious.runtime.load(&remote_enclave::ENCLAVE).unwrap();
    let wrong = fastsgx_host_io::serve(
        &curious.runtime,
        &enclave,
        Grants::new().connect_to("https://localhost", 1),
    );
    assert_says(wrong.unwrap_err(), &["no host name"]);
}
