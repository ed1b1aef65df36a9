//! Signing a linked enclave with Intel's signer.

use std::fs;
use std::mem::{offset_of, size_of};
use std::path::{self, Path, PathBuf};
use std::process::Command;

use anyhow::{bail, Context, Result};
use clap::Args;
use fastsgx_host::settings::Settings;
use fastsgx_host::sgx::image::{ImageFile, Label};
use sgx_types::metadata::{css_body_t, css_header_t};

use crate::heap::Heap;
use crate::key::{self, Half};
use crate::link::LINKED;
use crate::project::Project;
use crate::sdk::Sdk;
use crate::{identity, shell};

/// The signer's output, in the work folder.
const SIGNED: &str = "signed";
/// The material is the signature structure's header and then its body, which starts here.
const BODY: usize = size_of::<css_header_t>();

// How the user asks for enclaves to be signed. Clap would show a doc comment as a command's help.
#[derive(Args)]
pub struct Signing {
    /// Sign for production, with this RSA-3072 key of exponent 3, and not with the debug key
    #[arg(long, value_name = "FILE")]
    pub key: Option<PathBuf>,
    /// Allow a release for hardware to be a debug enclave, whose memory the host can read
    #[arg(long, conflicts_with = "key")]
    pub debug_enclave: bool,
}

#[derive(Debug)]
pub enum Signer {
    /// The host can read the enclave's memory.
    Debug(PathBuf),
    /// The user's private key.
    Production(PathBuf),
    /// The first of two steps: write out what a key held elsewhere must sign.
    Material,
    /// The second step.
    Detached { public_key: PathBuf, signature: PathBuf },
    /// No key: the production image that is already there stays, if it is of this very build.
    Existing,
}

impl Signer {
    pub fn debug(project: &Project) -> Result<Self> {
        key::debug(project).map(Self::Debug)
    }

    pub fn production(key: &Path, project: &Project) -> Result<Self> {
        key::production(key, Half::Private, project).map(Self::Production)
    }

    pub fn detached(public_key: &Path, signature: &Path, project: &Project) -> Result<Self> {
        if shell::read(signature)?.len() != 384 {
            bail!(
                "{} is not a raw signature of 384 bytes; make it with `openssl dgst -sha256 -sign`",
                signature.display()
            );
        }
        let public_key = key::production(public_key, Half::Public, project)?;
        Ok(Self::Detached { public_key, signature: path::absolute(signature)? })
    }

    /// The files that the signature depends on.
    pub fn files(&self) -> Vec<PathBuf> {
        match self {
            Self::Debug(key) | Self::Production(key) => vec![key.clone()],
            Self::Material | Self::Existing => Vec::new(),
            Self::Detached { public_key, signature } => vec![public_key.clone(), signature.clone()],
        }
    }

    /// Whether this is a signature over the material that was written for `image`.
    pub fn is_for(&self, image: &Path) -> bool {
        let Self::Detached { public_key, signature } = self else { return false };
        let mut openssl = Command::new("openssl");
        openssl.args(["dgst", "-sha256", "-verify"]).arg(public_key);
        shell::output(openssl.arg("-signature").arg(signature).arg(material(image))).is_ok()
    }

    /// Signs the enclave in `work`, which gives `image` or its material.
    pub fn sign(
        &self,
        sdk: &Sdk,
        settings: &Settings,
        heap: Heap,
        label: &Label,
        work: &Path,
        image: &Path,
    ) -> Result<()> {
        shell::write(&work.join("config.xml"), self.configuration(settings, heap))?;
        let material = material(image);
        let mut signer = Command::new(sdk.signer());
        signer.current_dir(work);
        match self {
            Self::Debug(key) | Self::Production(key) => signer.args(["sign", "-key"]).arg(key),
            Self::Material | Self::Existing => signer.arg("gendata"),
            Self::Detached { .. } if !material.exists() => {
                bail!("{} does not exist; run `cargo fastsgx material` first", material.display())
            }
            Self::Detached { public_key, signature } => {
                signer.args(["catsig", "-key"]).arg(public_key).arg("-sig").arg(signature);
                signer.arg("-unsigned").arg(&material)
            }
        };
        signer.args(["-enclave", LINKED, "-config", "config.xml", "-out", SIGNED]);
        if let Err(failure) = shell::output(&mut signer) {
            let Self::Detached { signature, .. } = self else { return Err(failure) };
            bail!(
                "{} is not this key's signature over this build; run `cargo fastsgx material` again, \
                 and sign the new {}",
                signature.display(),
                material.display()
            );
        }
        let result = match self {
            Self::Existing => return check_existing(image, label, &work.join(SIGNED)),
            Self::Material => &material,
            _ => image,
        };
        // Renamed into place, so that a program that is starting never sees half an image.
        result.parent().map_or(Ok(()), shell::create_folder)?;
        Ok(fs::rename(work.join(SIGNED), result)?)
    }

    /// Only numbers go in. The least sizes equal the most, so that neither the SDK's heap nor a
    /// stack ever leaves the enclave to grow.
    fn configuration(&self, settings: &Settings, heap: Heap) -> String {
        // One spare slot is for a caller that runs its own call, and the other for responding to a handshake.
        let tcs = settings.thread_slots + 2;
        let values = [
            ("ProdID", settings.product_id.unwrap_or(0).into()),
            ("ISVSVN", settings.security_version.into()),
            ("StackMinSize", settings.stack),
            ("StackMaxSize", settings.stack),
            ("HeapMinSize", heap.sdk_bytes()),
            ("HeapInitSize", heap.sdk_bytes()),
            ("HeapMaxSize", heap.sdk_bytes()),
            ("UserRegionSize", heap.user_region_bytes()),
            ("TCSNum", tcs),
            ("TCSMaxNum", tcs),
            ("TCSMinPool", tcs),
            ("TCSPolicy", 1),
            ("DisableDebug", usize::from(!matches!(self, Self::Debug(_)))),
            // The signer allows a user region only if the CPU reports the address of each fault.
            ("MiscSelect", usize::from(heap.user_region_bytes() != 0)),
            ("MiscMask", 0xffff_ffff),
        ];
        let lines = values.map(|(tag, value)| format!("  <{tag}>{value:#x}</{tag}>\n"));
        format!("<EnclaveConfiguration>\n{}</EnclaveConfiguration>\n", lines.concat())
    }
}

/// The file that holds what a key elsewhere must sign for `image`.
pub fn material(image: &Path) -> PathBuf {
    identity::beside(image, "material")
}

/// The MRENCLAVE in the file `material`.
pub fn mrenclave(material: &Path) -> Result<String> {
    let start = BODY + offset_of!(css_body_t, enclave_hash);
    let material = shell::read(material)?;
    Ok(hex::encode(material.get(start..start + 32).context("the signer's output is cut short")?))
}

/// Fails unless `image` has `label`, and its signature states just what `material` does.
fn check_existing(image: &Path, label: &Label, material: &Path) -> Result<()> {
    let material = shell::read(material)?;
    let is_it = |old: ImageFile| {
        old.label == *label && material.get(BODY..) == Some(&old.signature.body()[..])
    };
    if !ImageFile::open(image, label.backend).is_ok_and(is_it) {
        bail!(
            "{} is not a production image of this build; sign it again with `--key FILE`, or with \
             `material` and `sign`",
            image.display()
        );
    }
    Ok(())
}
