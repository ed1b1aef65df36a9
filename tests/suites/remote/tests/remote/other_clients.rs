//! Other people's TLS clients, against an enclave.

use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::Arc;

use fastsgx_client::{tls_config, Policy, Verifier};
use remote_enclave::http::period;
use remote_enclave::Trust;
use test_helpers::assert_says;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::fixture::{body, request, Machine};

const LEN: usize = 100_000_000;

fn pattern() -> Vec<u8> {
    let mut bytes = period().repeat(LEN / period().len() + 1);
    bytes.truncate(LEN);
    bytes
}

/// Runs a command that must succeed, and returns what it printed.
fn run(command: &mut Command, input: &[&[u8]]) -> Vec<u8> {
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut stdin = child.stdin.take().unwrap();
    input.iter().for_each(|part| stdin.write_all(part).unwrap());
    drop(stdin);
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

fn s_client(address: &str, options: &str) -> Command {
    let mut command = Command::new("openssl");
    command.args(["s_client", "-ign_eof", "-connect", address]).args(options.split(' '));
    command
}

#[test]
#[cfg_attr(not(peers), ignore = "needs openssl; set FASTSGX_SKIP_NOTHING=1")]
fn openssl_moves_100_mb_each_way() {
    let machine = Machine::new();
    let (address, pattern) = (machine.serve_http(Trust::Anyone), pattern());
    assert!(
        body(&run(&mut s_client(&address, "-quiet"), &[&request(&format!("/down/{LEN}"))]))
            == pattern
    );
    assert_eq!(
        body(&run(&mut s_client(&address, "-quiet"), &[&request(&format!("/up/{LEN}")), &pattern])),
        b"true"
    );
}

#[test]
#[cfg_attr(not(peers), ignore = "needs openssl; set FASTSGX_SKIP_NOTHING=1")]
fn openssl_agrees_on_the_channel_binding_with_each_suite_and_group_and_gets_no_older_tls() {
    let machine = Machine::new();
    let address = machine.serve_http(Trust::Anyone);
    // With the last, the server must ask for another key share.
    for (suite, groups) in [
        ("128_GCM_SHA256", "X25519"),
        ("256_GCM_SHA384", "P-256"),
        ("128_GCM_SHA256", "P-384:P-256"),
    ] {
        let options = format!("-ciphersuites TLS_AES_{suite} -groups {groups} -keymatexport EXPORTER-Channel-Binding -keymatexportlen 32");
        let output =
            String::from_utf8(run(&mut s_client(&address, &options), &[&request("/binding")]))
                .unwrap();
        let theirs = &output.split_once("Keying material: ").expect(&output).1[..64];
        assert!(output.contains(&format!("\r\n\r\n{theirs}")), "{output}");
    }
    let older = s_client(&address, "-tls1_2").stdin(Stdio::null()).output().unwrap();
    assert_says(String::from_utf8_lossy(&older.stderr), &["alert protocol version"]);
}

#[test]
#[cfg_attr(not(peers), ignore = "needs curl; set FASTSGX_SKIP_NOTHING=1")]
fn curl_moves_100_mb_each_way() {
    let machine = Machine::new();
    let (address, pattern) = (machine.serve_http(Trust::Anyone), pattern());
    let curl = |path: &str| {
        let mut command = Command::new("curl");
        command.args([
            "--silent",
            "--show-error",
            "--insecure",
            "--noproxy",
            "*",
            &format!("https://{address}{path}/{LEN}"),
        ]);
        command
    };
    assert!(run(&mut curl("/down"), &[]) == pattern);
    assert_eq!(
        run(curl("/up").args(["--header", "Expect:", "--data-binary", "@-"]), &[&pattern]),
        b"true"
    );
}

#[test]
#[cfg_attr(not(peers), ignore = "needs python3; set FASTSGX_SKIP_NOTHING=1")]
fn python_moves_100_mb_each_way() {
    const CLIENT: &str = "
import socket, ssl, sys
context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
request = sys.stdin.buffer.read()
stream = context.wrap_socket(socket.create_connection(sys.argv[1].split(':')), suppress_ragged_eofs=False)
stream.sendall(request)
sys.stdout.buffer.write(stream.makefile('rb').read())
";
    let machine = Machine::new();
    let (address, pattern) = (machine.serve_http(Trust::Anyone), pattern());
    let python =
        |input: &[&[u8]]| run(Command::new("python3").args(["-c", CLIENT, &address]), input);
    assert!(body(&python(&[&request(&format!("/down/{LEN}"))])) == pattern);
    assert_eq!(body(&python(&[&request(&format!("/up/{LEN}")), &pattern])), b"true");
}

#[test]
fn reqwest_and_tokio_rustls_reach_only_an_enclave_that_the_verifier_trusts() {
    let machine = Machine::new();
    let address = machine.serve_http(Trust::Anyone);
    let (right, wrong) =
        (Verifier::any_test_enclave(), Verifier::new(Policy::signer([1; 32], 1, 1)));
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let get = |verifier: &Verifier| {
            let client = reqwest::Client::builder()
                .no_proxy()
                .tls_backend_preconfigured(tls_config(verifier.clone()));
            client.build().unwrap().get(format!("https://{address}/")).send()
        };
        assert_eq!(get(&right).await.unwrap().text().await.unwrap(), "anonymous");
        assert_says(format!("{:?}", get(&wrong).await.unwrap_err()), &["trust_test_root"]);

        let connect = async |verifier: Verifier| {
            let socket = tokio::net::TcpStream::connect(&address).await?;
            let connector = tokio_rustls::TlsConnector::from(Arc::new(tls_config(verifier)));
            connector.connect("any.name".try_into().unwrap(), socket).await
        };
        let (mut stream, mut reply) = (connect(right.clone()).await.unwrap(), Vec::new());
        stream.write_all(&request("/")).await.unwrap();
        stream.read_to_end(&mut reply).await.unwrap();
        assert_eq!(body(&reply), b"anonymous");
        assert_says(connect(wrong.clone()).await.unwrap_err(), &["trust_test_root"]);
    });
}
