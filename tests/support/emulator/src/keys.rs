//! `EREPORT` and `EGETKEY`. A key is the AES-CMAC, under the CPU's secret, of all that Intel's manual
//! says it depends on. The emulated CPU has no key separation and sharing (KSS).

use aes::Aes128;
use bytemuck::{bytes_of, Pod, Zeroable};
use cmac::{Cmac, Mac};

use crate::machine;
use crate::memory::Fault;

/// The same everywhere, so that sealed data opens in a later process.
const CPU_SECRET: Key = *b"not a secret key";
/// What a real CPU draws at each start, for its report keys.
const REPORT_KEY_ID: [u8; 32] = [0x5a; 32];

pub const INITIALIZED: u64 = 1;
pub const DEBUG: u64 = 2;
pub const MODE_64_BIT: u64 = 4;

// The names of keys. The three below these need attributes that no enclave has here.
const REPORT_KEY: u16 = 3;
const SEAL_KEY: u16 = 4;

// The bits of a key's policy.
const BY_MEASUREMENT: u16 = 1;
const BY_SIGNER: u16 = 2;

type Key = [u8; 16];

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Attributes {
    pub flags: u64,
    /// The register state that the enclave may use, as in XCR0.
    pub xfrm: u64,
}

impl Attributes {
    pub fn masked(self, mask: Self) -> [u64; 2] {
        [self.flags & mask.flags, self.xfrm & mask.xfrm]
    }
}

/// What the CPU knows of an enclave.
#[derive(Clone, Copy, Zeroable)]
pub struct Identity {
    pub measurement: [u8; 32],
    pub signer: [u8; 32],
    pub attributes: Attributes,
    pub misc_select: u32,
    pub product: u16,
    pub version: u16,
}

/// The start of a TARGETINFO, whose rest is reserved.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Target {
    measurement: [u8; 32],
    attributes: Attributes,
    _reserved: u16,
    config_version: u16,
    misc_select: u32,
    _also_reserved: u64,
    config: [u8; 64],
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct ReportBody {
    cpu_svn: [u8; 16],
    misc_select: u32,
    _extended_product: [u8; 28],
    attributes: Attributes,
    measurement: [u8; 32],
    _reserved: [u8; 32],
    signer: [u8; 32],
    _config: [u8; 96],
    product: u16,
    version: u16,
    _family: [u8; 60],
    data: [u8; 64],
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Report {
    body: ReportBody,
    key_id: [u8; 32],
    mac: [u8; 16],
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct KeyRequest {
    name: u16,
    policy: u16,
    version: u16,
    reserved: u16,
    cpu_svn: [u8; 16],
    attribute_mask: Attributes,
    key_id: [u8; 32],
    misc_mask: u32,
    /// CONFIGSVN, which needs KSS, and then reserved bytes.
    rest: [u8; 436],
}

const _: () = assert!(size_of::<Report>() == 432 && size_of::<KeyRequest>() == 512);

/// Why `EGETKEY` gives no key, by the number that it returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    Attribute = 2,
    CpuSvn = 32,
    Version = 64,
    KeyName = 256,
}

fn cmac(key: &Key, parts: &[&[u8]]) -> Key {
    let mac = parts.iter().fold(Cmac::<Aes128>::new(key.into()), Mac::chain_update);
    mac.finalize().into_bytes().into()
}

fn report_key(target: &Target, key_id: &[u8; 32]) -> Key {
    let target = Target { _reserved: 0, _also_reserved: 0, ..*target };
    cmac(&CPU_SECRET, &[bytes_of(&REPORT_KEY), bytes_of(&target), key_id, &machine::cpu_svn()])
}

impl Identity {
    pub fn report(&self, target: &Target, data: [u8; 64]) -> Report {
        let Self { measurement, signer, attributes, misc_select, product, version } = *self;
        let body = ReportBody {
            cpu_svn: machine::cpu_svn(),
            misc_select,
            attributes,
            measurement,
            signer,
            product,
            version,
            data,
            ..ReportBody::zeroed()
        };
        let mac = cmac(&report_key(target, &REPORT_KEY_ID), &[bytes_of(&body)]);
        Report { body, key_id: REPORT_KEY_ID, mac }
    }

    pub fn key(&self, request: &KeyRequest) -> Result<Result<Key, Refusal>, Fault> {
        let unknown_policy = request.policy & !(BY_MEASUREMENT | BY_SIGNER);
        if unknown_policy != 0 || request.reserved != 0 || request.rest != [0; 436] {
            return Err(Fault::GENERAL_PROTECTION);
        }
        let Self { measurement, attributes, misc_select, .. } = *self;
        Ok(match request.name {
            SEAL_KEY => self.seal_key(request),
            REPORT_KEY => {
                let target = Target { measurement, attributes, misc_select, ..Target::zeroed() };
                Ok(report_key(&target, &request.key_id))
            }
            ..REPORT_KEY => Err(Refusal::Attribute),
            _ => Err(Refusal::KeyName),
        })
    }

    fn seal_key(&self, request: &KeyRequest) -> Result<Key, Refusal> {
        if request.cpu_svn.iter().zip(machine::cpu_svn()).any(|(&asked, own)| asked > own) {
            return Err(Refusal::CpuSvn);
        }
        if request.version > self.version {
            return Err(Refusal::Version);
        }
        let mut mask = request.attribute_mask;
        mask.flags |= INITIALIZED | DEBUG;
        let by = |policy, hash| if request.policy & policy != 0 { hash } else { [0; 32] };
        let parts = [
            bytes_of(request),
            &by(BY_MEASUREMENT, self.measurement),
            &by(BY_SIGNER, self.signer),
            bytes_of(&self.product),
            &bytemuck::cast::<_, [u8; 16]>(self.attributes.masked(mask)),
            &(self.misc_select & request.misc_mask).to_le_bytes(),
        ];
        Ok(cmac(&CPU_SECRET, &parts))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(identity: fn(&mut Identity), request: fn(&mut KeyRequest)) -> Result<Key, Refusal> {
        let mut own = Identity { version: 2, ..Identity::zeroed() };
        let mut asked = KeyRequest { name: SEAL_KEY, policy: BY_SIGNER, ..KeyRequest::zeroed() };
        identity(&mut own);
        request(&mut asked);
        own.key(&asked).unwrap()
    }

    #[test]
    fn a_seal_key_depends_on_what_its_policy_and_its_masks_name_and_on_the_debug_flag() {
        let matters =
            |change, request| key(change, request).unwrap() != key(|_| (), request).unwrap();
        assert!(matters(|it| it.signer[31] = 1, |_| ()));
        assert!(matters(|it| it.product = 1, |_| ()));
        assert!(matters(|it| it.attributes.flags = DEBUG, |_| ()));
        assert!(!matters(|it| it.version = 3, |_| ()));
        assert!(!matters(|it| it.signer[31] = 1, |it| it.policy = BY_MEASUREMENT));
        assert!(!matters(|it| it.measurement[0] = 1, |_| ()));
        assert!(matters(|it| it.measurement[0] = 1, |it| it.policy = BY_MEASUREMENT));
        assert!(!matters(|it| it.attributes.xfrm = 4, |_| ()));
        assert!(matters(|it| it.attributes.xfrm = 4, |it| it.attribute_mask.xfrm = 4));
        assert!(!matters(|it| it.misc_select = 1, |_| ()));
        assert!(matters(|it| it.misc_select = 1, |it| it.misc_mask = 1));
    }

    #[test]
    fn a_later_version_later_microcode_and_other_keys_are_refused() {
        assert_ne!(key(|_| (), |it| it.version = 2).unwrap(), key(|_| (), |_| ()).unwrap());
        assert_eq!(key(|_| (), |it| it.version = 3), Err(Refusal::Version));
        assert_eq!(key(|_| (), |it| it.cpu_svn[15] = 200), Err(Refusal::CpuSvn));
        assert_eq!(key(|_| (), |it| it.name = 1), Err(Refusal::Attribute));
        assert_eq!(key(|_| (), |it| it.name = 5), Err(Refusal::KeyName));
        let with_kss = KeyRequest { name: SEAL_KEY, policy: 8, ..KeyRequest::zeroed() };
        assert_eq!(Identity::zeroed().key(&with_kss), Err(Fault::GENERAL_PROTECTION));
    }
}
