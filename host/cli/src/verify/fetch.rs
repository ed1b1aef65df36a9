//! Getting an enclave's certificate, from a file or from the enclave.

use std::net::{TcpStream, ToSocketAddrs};
use std::path::Path;
use std::sync::{mpsc, Arc};
use std::time::Duration;

use anyhow::{anyhow, Context, Result};
use fastsgx_client::__private::split_address;
use fastsgx_client::{tls_config, CertificateVerifier, Verifier};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConnection, DigitallySignedStruct, Error, SignatureScheme};

use crate::shell;

const TIMEOUT: Duration = Duration::from_secs(10);
/// DER starts with the tag of a sequence, and then says that its length takes two bytes.
const DER_START: [u8; 2] = [0x30, 0x82];

/// The certificate in DER. `place` is a file if one of that name exists.
pub fn certificate(place: &str) -> Result<Vec<u8>> {
    match (Path::new(place).exists(), split_address(place)) {
        (true, _) => read(Path::new(place)),
        (false, Ok((name, port))) => download_in_time(name, port)
            .with_context(|| format!("could not get a certificate from {name} port {port}")),
        (false, Err(error)) => Err(anyhow!("there is no such file, and {error}")),
    }
}

fn read(file: &Path) -> Result<Vec<u8>> {
    let bytes = shell::read(file)?;
    if bytes.starts_with(&DER_START) {
        return Ok(bytes);
    }
    let pem =
        CertificateDer::from_pem_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes));
    pem.map(|der| der.to_vec()).map_err(|error| {
        anyhow!(
            "{} holds no certificate ({error}); give DER, or PEM that is saved as UTF-8",
            file.display()
        )
    })
}

/// A server that sends a byte now and then would meet any limit on one read.
fn download_in_time(name: &str, port: u16) -> Result<Vec<u8>> {
    let ((sender, result), name) = (mpsc::channel(), name.to_owned());
    std::thread::spawn(move || sender.send(download(&name, port)));
    result.recv_timeout(3 * TIMEOUT).context("it takes too long")?
}

/// Makes a handshake, which shows that the server holds the certificate's key, and sends nothing.
fn download(name: &str, port: u16) -> Result<Vec<u8>> {
    let mut attempts =
        (name, port).to_socket_addrs()?.map(|it| TcpStream::connect_timeout(&it, TIMEOUT));
    let first = attempts.next().context("the name has no address")?;
    let mut socket = first.or_else(|error| attempts.find_map(Result::ok).ok_or(error))?;
    socket.set_read_timeout(Some(TIMEOUT))?;
    let mut config = tls_config(Verifier::any_test_enclave());
    let verifier = AnyCertificate(CertificateVerifier::new(Verifier::any_test_enclave()));
    config.dangerous().set_certificate_verifier(Arc::new(verifier));
    let mut connection =
        ClientConnection::new(Arc::new(config), ServerName::try_from(name)?.to_owned())?;
    while connection.is_handshaking() {
        connection
            .complete_io(&mut socket)
            .context("it does not complete a TLS 1.3 handshake with a P-256 key")?;
    }
    Ok(connection.peer_certificates().and_then(<[_]>::first).context("it has none")?.to_vec())
}

/// Leaves the certificate to be judged afterwards, so that a refused one can be described too.
#[derive(Debug)]
struct AnyCertificate(CertificateVerifier);

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        der: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.0.verify_tls12_signature(message, der, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        der: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.0.verify_tls13_signature(message, der, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_verify_schemes()
    }
}
