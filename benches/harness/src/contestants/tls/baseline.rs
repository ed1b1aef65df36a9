//! `rustls` with its default provider and an ordinary certificate, on a thread with no enclave.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

use bench_tls_enclave::CHUNK;
use fastsgx_verify::__private::{issue, Draft};
use p256::pkcs8::EncodePrivateKey;
use rustls::client::danger::ServerCertVerifier;
use rustls::client::{Resumption, WebPkiServerVerifier};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};
use rustls::{
    CipherSuite, ClientConfig, NamedGroup, RootCertStore, ServerConfig, ServerConnection,
    StreamOwned,
};
use x509_cert::der::asn1::{Ia5String, OctetString};
use x509_cert::der::oid::AssociatedOid;
use x509_cert::der::Encode;
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::ext::pkix::SubjectAltName;
use x509_cert::ext::Extension;

use super::{Client, LOOPBACK};
use crate::cpus::Cpus;
use crate::{Result, Runner};

pub(super) const NAME: &str = "localhost";

/// The default provider, held to what the enclave negotiates too. Without that, only our own contestants run.
fn provider() -> Arc<CryptoProvider> {
    #[cfg(feature = "aws-lc")]
    let mut provider = rustls::crypto::aws_lc_rs::default_provider();
    #[cfg(not(feature = "aws-lc"))]
    let mut provider = CryptoProvider::clone(
        fastsgx_client::tls_config(fastsgx_client::Verifier::any_test_enclave()).crypto_provider(),
    );
    provider.kx_groups.retain(|group| group.name() == NamedGroup::X25519);
    provider.cipher_suites.retain(|suite| suite.suite() == CipherSuite::TLS13_AES_128_GCM_SHA256);
    Arc::new(provider)
}

pub(super) fn client_config(verifier: Arc<dyn ServerCertVerifier>) -> Result<Arc<ClientConfig>> {
    let builder =
        ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
    let mut config =
        builder.dangerous().with_custom_certificate_verifier(verifier).with_no_client_auth();
    config.resumption = Resumption::disabled();
    Ok(Arc::new(config))
}

/// A server with a self-signed P-256 certificate, and a client that trusts that.
pub(super) fn configs() -> Result<(Arc<ServerConfig>, Arc<ClientConfig>)> {
    let key = p256::ecdsa::SigningKey::from_slice(&[7; 32]).map_err(|_| "no key")?;
    let write = || {
        let names =
            SubjectAltName(vec![GeneralName::DnsName(Ia5String::new(NAME).ok()?)]).to_der().ok()?;
        let extension = Extension {
            extn_id: SubjectAltName::OID,
            critical: false,
            extn_value: OctetString::new(names).ok()?,
        };
        let name: x509_cert::name::Name = "CN=baseline".parse().ok()?;
        let draft =
            Draft { subject: name.clone(), issuer: name, serial: 1, extensions: vec![extension] };
        Some((issue(draft, key.verifying_key(), &key)?.to_der().ok()?, key.to_pkcs8_der().ok()?))
    };
    let (certificate, key) = write().ok_or("no certificate")?;
    let (certificate, mut roots) = (CertificateDer::from(certificate), RootCertStore::empty());
    roots.add(certificate.clone())?;
    let builder =
        ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
    let key = PrivatePkcs8KeyDer::from(key.as_bytes().to_vec());
    let mut server =
        builder.with_no_client_auth().with_single_cert(vec![certificate], key.into())?;
    server.send_tls13_tickets = 0;
    let verifier =
        WebPkiServerVerifier::builder_with_provider(Arc::new(roots), provider()).build()?;
    Ok((Arc::new(server), client_config(verifier)?))
}

/// Its server sleeps between runs, and ends with the process.
pub(super) fn run(cpus: Cpus, client: Client) -> Result<Runner> {
    let ((server, config), _pinned) = (configs()?, cpus.place(|| ())?);
    let listener = TcpListener::bind(SocketAddr::from((LOOPBACK, 0)))?;
    let mut operations = client(listener.local_addr()?, config)?;
    thread::spawn(move || {
        listener.incoming().flatten().for_each(|socket| drop(sink(socket, &server)))
    });
    Ok(Runner::new(move |watch| {
        let _pinned = cpus.place(|| ())?;
        watch.delegated(&mut operations)
    }))
}

/// What the enclave's function of this name does.
fn sink(socket: TcpStream, config: &Arc<ServerConfig>) -> Result<()> {
    socket.set_nodelay(true)?;
    let mut stream = StreamOwned::new(ServerConnection::new(Arc::clone(config))?, socket);
    let (mut len, mut bytes) = ([0; 8], vec![0; CHUNK]);
    loop {
        stream.read_exact(&mut len)?;
        let mut read = 0;
        while read < u64::from_le_bytes(len) {
            match stream.read(&mut bytes)? {
                0 => return Ok(()),
                count => read += count as u64,
            }
        }
        stream.write_all(&read.to_le_bytes())?;
    }
}
