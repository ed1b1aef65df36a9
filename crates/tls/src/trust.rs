//! Verifying the peer during a handshake, and the settings of `rustls` that every handshake has.

use alloc::boxed::Box;
use alloc::string::ToString;
use alloc::sync::Arc;
use alloc::vec;
use alloc::vec::Vec;
use core::time::Duration;

use fastsgx_verify::{Attestation, Refusal, Verifier};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{Resumption, WebPkiServerVerifier};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::server::{NoServerSessionStorage, WebPkiClientVerifier};
use rustls::time_provider::TimeProvider;
use rustls::version::TLS13;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, DistinguishedName, PeerIncompatible,
    ServerConfig, SignatureScheme,
};
use spin::mutex::SpinMutex;

use crate::exporter::Exporter;
use crate::provider::{provider, ALGORITHMS};
use crate::transport::{not_too_early, unix_time};
use crate::{Credentials, Error, Peer, PeerCertificate, Result, Roots};

/// Whom one side accepts as its peer.
#[derive(Clone, Debug)]
pub(crate) enum Trust {
    Anyone,
    Roots(Roots),
    Enclaves(Verifier),
}

impl Trust {
    /// The time by which a handshake is to judge the peer.
    pub(crate) async fn time(&self) -> Result<Duration> {
        match self {
            Self::Anyone => Ok(Duration::ZERO),
            Self::Roots(_) => not_too_early(unix_time().await?),
            Self::Enclaves(_) => unix_time().await,
        }
    }
}

/// What one handshake finds out, beside what `rustls` itself keeps.
#[derive(Default)]
pub(crate) struct Findings {
    pub(crate) exporter: Arc<Exporter>,
    enclave: Option<Arc<EnclaveCheck>>,
}

impl Findings {
    /// Why a handshake has failed. Without `std`, an error of `rustls` cannot carry a refusal.
    pub(crate) fn explain(&self, error: Error) -> Error {
        match self.enclave.as_ref().and_then(|check| check.result.lock().take()) {
            Some(Err(refusal)) => refusal.into(),
            _ => error,
        }
    }

    /// The peer of a handshake that has succeeded, and in which it has shown `certificate`.
    pub(crate) fn peer(&self, certificate: Option<&[u8]>) -> Result<Peer> {
        let unreadable = || Error::Certificate("it cannot be read".into());
        match (&self.enclave, certificate) {
            (Some(check), _) => {
                let attestation = check.result.lock().take().ok_or(Refusal::NoQuote)??;
                Ok(Peer::Enclave(Box::new(attestation)))
            }
            (None, Some(der)) => {
                PeerCertificate::new(der).map(Peer::Certificate).ok_or_else(unreadable)
            }
            (None, None) => Ok(Peer::Anonymous),
        }
    }

    fn check(&mut self, verifier: &Verifier) -> Arc<EnclaveCheck> {
        let check = EnclaveCheck { verifier: verifier.clone(), result: SpinMutex::default() };
        Arc::clone(self.enclave.insert(Arc::new(check)))
    }

    pub(crate) fn server_config(
        &mut self,
        (trust, now): (&Trust, Duration),
        credentials: &Credentials,
    ) -> Result<ServerConfig> {
        let provider = Arc::new(provider());
        let verifier = match trust {
            Trust::Anyone => WebPkiClientVerifier::no_client_auth(),
            Trust::Roots(Roots(roots)) => {
                let builder =
                    WebPkiClientVerifier::builder_with_provider(roots.clone(), provider.clone());
                builder.clear_root_hint_subjects().build().map_err(invalid)?
            }
            Trust::Enclaves(verifier) => self.check(verifier),
        };
        let mut config = ServerConfig::builder_with_details(provider, Arc::new(FixedTime(now)))
            .with_protocol_versions(&[&TLS13])
            .map_err(Error::of_rustls)?
            .with_client_cert_verifier(verifier)
            .with_cert_resolver(credentials.resolver());
        config.session_storage = Arc::new(NoServerSessionStorage {});
        config.send_tls13_tickets = 0;
        config.key_log = self.exporter.clone();
        Ok(config)
    }

    pub(crate) fn client_config(
        &mut self,
        (trust, now): (&Trust, Duration),
        credentials: Option<&Credentials>,
    ) -> Result<ClientConfig> {
        let verifier: Arc<dyn ServerCertVerifier> = match trust {
            Trust::Anyone => return Err(Error::invalid("a client must verify its server")),
            Trust::Roots(Roots(roots)) => {
                WebPkiServerVerifier::builder_with_provider(roots.clone(), Arc::new(provider()))
                    .build()
                    .map_err(invalid)?
            }
            Trust::Enclaves(verifier) => self.check(verifier),
        };
        let mut config = client_config(verifier, Arc::new(FixedTime(now)));
        if let Some(credentials) = credentials {
            config.client_auth_cert_resolver = credentials.resolver();
        }
        config.key_log = self.exporter.clone();
        Ok(config)
    }
}

fn invalid(error: impl ToString) -> Error {
    Error::InvalidInput(error.to_string())
}

/// TLS 1.3 alone. No session is resumed, since that would skip `verifier`.
pub fn client_config(
    verifier: Arc<dyn ServerCertVerifier>,
    time: Arc<dyn TimeProvider>,
) -> ClientConfig {
    let mut config = ClientConfig::builder_with_details(Arc::new(provider()), time)
        .with_protocol_versions(&[&TLS13])
        .expect("the provider has suites for TLS 1.3")
        .dangerous()
        .with_custom_certificate_verifier(verifier)
        .with_no_client_auth();
    config.resumption = Resumption::disabled();
    config
}

/// The time at which a handshake began. `rustls` cannot wait for the host to say.
#[derive(Debug)]
struct FixedTime(Duration);

impl TimeProvider for FixedTime {
    fn current_time(&self) -> Option<UnixTime> {
        Some(UnixTime::since_unix_epoch(self.0))
    }
}

type Checked<T> = Result<T, rustls::Error>;

/// Checks that the peer holds the private key of its certificate.
pub fn verify_signature(
    message: &[u8],
    certificate: &CertificateDer<'_>,
    signature: &DigitallySignedStruct,
) -> Checked<HandshakeSignatureValid> {
    rustls::crypto::verify_tls13_signature(message, certificate, signature, &ALGORITHMS)
}

/// No enclave speaks TLS 1.2.
pub fn verify_tls12_signature() -> Checked<HandshakeSignatureValid> {
    Err(PeerIncompatible::Tls12NotOfferedOrEnabled.into())
}

/// Verifies the enclave at the other end of one handshake.
#[derive(Debug)]
struct EnclaveCheck {
    verifier: Verifier,
    result: SpinMutex<Option<Result<Attestation, Refusal>>>,
}

impl EnclaveCheck {
    fn verify(&self, certificate: &CertificateDer<'_>, now: UnixTime) -> Checked<()> {
        let result =
            self.verifier.verify_certificate(certificate, Duration::from_secs(now.as_secs()));
        let is_trusted = result.is_ok();
        *self.result.lock() = Some(result);
        // This is the error whose alert says that the certificate is at fault.
        is_trusted.then_some(()).ok_or(CertificateError::InvalidPurpose.into())
    }
}

/// What a client's verifier and a server's have in common.
macro_rules! signature_checks {
    () => {
        fn verify_tls12_signature(
            &self,
            _: &[u8],
            _: &CertificateDer<'_>,
            _: &DigitallySignedStruct,
        ) -> Checked<HandshakeSignatureValid> {
            verify_tls12_signature()
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Checked<HandshakeSignatureValid> {
            verify_signature(message, certificate, signature)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            vec![SignatureScheme::ECDSA_NISTP256_SHA256]
        }
    };
}

impl ServerCertVerifier for EnclaveCheck {
    /// An enclave is known by its quote, under whatever name it is reached.
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        _intermediates: &[CertificateDer<'_>],
        _name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Checked<ServerCertVerified> {
        self.verify(certificate, now).map(|()| ServerCertVerified::assertion())
    }

    signature_checks!();
}

impl ClientCertVerifier for EnclaveCheck {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        certificate: &CertificateDer<'_>,
        _intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Checked<ClientCertVerified> {
        self.verify(certificate, now).map(|()| ClientCertVerified::assertion())
    }

    signature_checks!();
}
