//! `cargo fastsgx verify`: says who an enclave is, and why it is or is not accepted.

mod fetch;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{anyhow, Context, Result};
use clap::Args;
use fastsgx_client::{
    Attestation, Certificate, IdentityFile, Objection, Policy, Refusal, Root, Verifier,
};
use x509_cert::der::pem::{self, LineEnding};
use x509_cert::der::DateTime;

use crate::shell;

#[derive(Args)]
pub struct Verify {
    /// HOST:PORT, or a file that holds a certificate as PEM or DER
    enclave: String,
    /// Who it must be: the NAME.identity.json of a build. A later security version is accepted too
    #[arg(long, value_name = "FILE")]
    identity: Option<PathBuf>,
    /// Accept only the very code of that build
    #[arg(long, requires = "identity")]
    exact: bool,
    /// Accept a debug enclave, whose memory its host can read
    #[arg(long)]
    allow_debug: bool,
    /// Accept a platform to which this advisory applies. It can be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    accept_advisory: Vec<String>,
    /// Accept a platform that lacks a security update
    #[arg(long)]
    allow_out_of_date: bool,
    /// Accept the root of embedded, simulated and emulated enclaves, under which anyone can pass for any enclave
    #[arg(long)]
    trust_test_root: bool,
    /// Judge as of this time, such as 2027-01-31T00:00:00Z
    #[arg(long, value_name = "TIME", value_parser = time)]
    at: Option<DateTime>,
    /// If it is accepted, write its certificate as PEM, for a client that cannot check a quote itself. It serves until the enclave renews it, within 12 hours
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
}

impl Verify {
    /// The exit status is zero only if the enclave is accepted.
    pub fn run(self) -> Result<ExitCode> {
        let policy = self.identity.as_deref().map(|file| self.policy(file)).transpose()?;
        let der = fetch::certificate(&self.enclave)?;
        let now = self.at.map_or_else(|| UNIX_EPOCH.elapsed(), |at| Ok(at.unix_duration()))?;
        let verdict = Certificate::parse(&der).and_then(|certificate| {
            describe(&certificate, now);
            // With no identity to compare, everything else can still be judged.
            let itself = Policy::enclave(certificate.claimed_identity().measurement);
            self.verifier(policy.unwrap_or(itself)).verify_certificate(&der, now)
        });
        match (verdict, policy) {
            (Err(refusal), _) => {
                println!("\nNot accepted: {refusal}.");
                flags_for(&refusal)
                    .into_iter()
                    .for_each(|flags| println!("For this command, that is `{flags}`."));
            }
            (Ok(_), None) => println!(
                "\nNot accepted: nothing says that it is the enclave you want; pass \
                 `--identity` with the NAME.identity.json of your build."
            ),
            (Ok(_), Some(_)) => {
                if let Some(file) = &self.save {
                    shell::write(
                        file,
                        pem::encode_string("CERTIFICATE", LineEnding::LF, &der)
                            .map_err(|error| anyhow!("{error}"))?,
                    )?;
                }
                println!("\nAccepted: it is the enclave that the identity file names, on a platform that you accept.");
                return Ok(ExitCode::SUCCESS);
            }
        }
        Ok(ExitCode::FAILURE)
    }

    fn policy(&self, file: &Path) -> Result<Policy> {
        let read = || Ok::<_, anyhow::Error>(fs::read_to_string(file)?.parse::<IdentityFile>()?);
        let identity = read().with_context(|| format!("could not use {}", file.display()))?;
        Ok(if self.exact { identity.exact_policy() } else { identity.policy() })
    }

    fn verifier(&self, policy: Policy) -> Verifier {
        let mut verifier =
            Verifier::new(if self.allow_debug { policy.allow_debug() } else { policy });
        if self.allow_out_of_date {
            verifier = verifier.allow_out_of_date();
        }
        if self.trust_test_root {
            verifier = verifier.trust_test_root();
        }
        self.accept_advisory
            .iter()
            .fold(verifier, |verifier, name| verifier.accept_advisory(name.trim()))
    }
}

fn time(text: &str) -> Result<DateTime, &'static str> {
    text.parse().map_err(|_| "write it as 2027-01-31T00:00:00Z")
}

/// Prints who the enclave is, and what Intel says of its platform.
fn describe(certificate: &Certificate, now: Duration) {
    let line = |name: &str, text: &dyn std::fmt::Display| println!("{name:<18}{text}");
    let genuine =
        certificate.collateral().and_then(|it| Attestation::of(certificate.quote(), &it, now));
    let identity = certificate.claimed_identity();
    line(
        "quote",
        &match &genuine {
            Ok(Attestation { root: Root::Intel, .. }) => "genuine, under Intel's root",
            Ok(_) => "under the test root, which proves nothing",
            Err(_) => "NOT VERIFIED, so the next lines are only what it claims",
        },
    );
    line("MRENCLAVE", &hex::encode(identity.measurement));
    line("MRSIGNER", &hex::encode(identity.signer));
    line("product-id", &identity.product_id);
    line("security-version", &identity.security_version);
    line("kind", &if identity.debug { "debug" } else { "production" });
    let Ok(genuine) = genuine else { return };
    line("platform", &genuine.status);
    // Under the test root, anyone can write these.
    genuine.advisories.iter().for_each(|name| line("advisory", &name.escape_debug()));
    line("TCB evaluation", &genuine.tcb_evaluation);
    DateTime::from_unix_duration(*genuine.valid.end())
        .into_iter()
        .for_each(|end| line("valid until", &end));
}

/// The flags that do what a refusal's message says to write in Rust.
fn flags_for(refusal: &Refusal) -> Option<String> {
    let accepting = |names: &[String]| {
        String::from_iter(
            names.iter().map(|name| format!(" --accept-advisory {}", name.escape_debug())),
        )
    };
    Some(match refusal {
        Refusal::TestRoot => "--trust-test-root".into(),
        Refusal::Policy(Objection::Debug) => "--allow-debug".into(),
        Refusal::Expired(_) => "--at TIME".into(),
        Refusal::OutOfDate(names) => format!("--allow-out-of-date{}", accepting(names)),
        Refusal::Advisories(names) => accepting(names).trim_start().into(),
        _ => return None,
    })
}
