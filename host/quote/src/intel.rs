//! Quotes and collateral from Intel's DCAP libraries.

mod access;

mod sys;

use std::ffi::{c_char, CString};
use std::{ptr, slice};

use fastsgx_verify::Collateral;
use libloading::Library;
use x509_cert::der::{pem, AnyRef, Decode, Encode, SliceReader};

pub use self::access::check_access;

use crate::platform::Platform;
use crate::{status, Error};

/// A file, and the Debian package that has it.
type Source = (&'static str, &'static str);

const QUOTING: Source = ("libsgx_dcap_ql.so.1", "libsgx-dcap-ql");
const PROVIDER: Source = ("libdcap_quoteprov.so.1", "libsgx-dcap-default-qpl");

/// The functions of the two libraries.
#[derive(Debug)]
pub struct Libraries {
    get_target_info: sys::GetTargetInfo,
    get_quote_size: sys::GetQuoteSize,
    get_quote: sys::GetQuote,
    get_collateral: sys::GetCollateral,
    free_collateral: sys::FreeCollateral,
}

/// Finds a function. Its library is never closed, since it may have loaded enclaves of its own.
///
/// # Safety
///
/// `T` must be the function's type.
#[allow(unsafe_code)]
unsafe fn function<T: Copy>((name, package): Source, symbol: &str) -> Result<T, Error> {
    let failed = |error: libloading::Error| {
        let reason =
            std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string);
        Error::Library { name, package, reason }
    };
    // SAFETY: the initializers of Intel's libraries have no preconditions.
    let library = std::mem::ManuallyDrop::new(unsafe { Library::new(name) }.map_err(failed)?);
    // SAFETY: the caller vouches for the type, and the library stays loaded.
    unsafe { library.get::<T>(symbol.as_bytes()) }.map(|found| *found).map_err(failed)
}

fn check(function: &'static str, status: sys::Status) -> Result<(), Error> {
    (status == sys::SUCCESS).then_some(()).ok_or(Error::Intel { function, status })
}

#[allow(unsafe_code)]
impl Libraries {
    /// Opens both libraries.
    pub fn open() -> Result<Self, Error> {
        // SAFETY: a test compares each of these types with Intel's headers.
        unsafe {
            Ok(Self {
                get_target_info: function(QUOTING, sys::GET_TARGET_INFO)?,
                get_quote_size: function(QUOTING, sys::GET_QUOTE_SIZE)?,
                get_quote: function(QUOTING, sys::GET_QUOTE)?,
                get_collateral: function(PROVIDER, sys::GET_COLLATERAL)?,
                free_collateral: function(PROVIDER, sys::FREE_COLLATERAL)?,
            })
        }
    }
}

#[allow(unsafe_code)]
impl Platform for Libraries {
    fn target(&self) -> Result<[u8; 512], Error> {
        let mut target = sys::TargetInfo([0; 512]);
        // SAFETY: it writes one `sgx_target_info_t`.
        let status = unsafe { (self.get_target_info)(&mut target) };
        // The library's own word for a device that it may not open is less exact.
        check(sys::GET_TARGET_INFO, status).map_err(|error| {
            match status::may_be_access(status) {
                true => check_access().err().unwrap_or(error),
                false => error,
            }
        })?;
        Ok(target.0)
    }

    fn quote(&self, report: &[u8; 432]) -> Result<Vec<u8>, Error> {
        let mut len = 0;
        // SAFETY: it writes one number.
        check(sys::GET_QUOTE_SIZE, unsafe { (self.get_quote_size)(&mut len) })?;
        let mut quote = vec![0; len as usize];
        // SAFETY: it reads one `sgx_report_t`, and writes at most `len` bytes.
        let status = unsafe { (self.get_quote)(&sys::Report(*report), len, quote.as_mut_ptr()) };
        check(sys::GET_QUOTE, status).map(|()| quote)
    }

    fn collateral(&self, fmspc: [u8; 6], authority: &str) -> Result<Collateral, Error> {
        let authority = CString::new(authority).map_err(|_| Error::Unreadable("a quote"))?;
        let mut raw = ptr::null_mut();
        // SAFETY: it reads the six bytes and the string, and writes one pointer.
        let status =
            unsafe { (self.get_collateral)(fmspc.as_ptr(), 6, authority.as_ptr(), &mut raw) };
        check(sys::GET_COLLATERAL, status)?;
        // SAFETY: after a success it is null, or the library's own collateral, which lives until it is freed.
        let collateral = unsafe { raw.as_ref().and_then(|raw| copy(raw)) };
        // SAFETY: nothing refers to it any more. The function ignores null.
        unsafe { (self.free_collateral)(raw) };
        collateral.ok_or(Error::Unreadable("collateral"))
    }
}

/// # Safety
///
/// Each pointer in `raw` must be null, or point to as many bytes as its size says.
#[allow(unsafe_code)]
unsafe fn copy(raw: &sys::Collateral) -> Option<Collateral> {
    let bytes = |start: *mut c_char, len: u32| {
        // SAFETY: the caller vouches for the pair.
        (!start.is_null())
            .then(|| unsafe { slice::from_raw_parts(start.cast::<u8>(), len as usize) })
    };
    let text = |start, len| Some(without_nul(bytes(start, len)?)?.to_owned());
    Some(Collateral {
        tcb_info: text(raw.tcb_info, raw.tcb_info_size)?,
        tcb_info_issuer_chain: text(raw.tcb_info_issuer_chain, raw.tcb_info_issuer_chain_size)?,
        pck_crl: crl_as_der(bytes(raw.pck_crl, raw.pck_crl_size)?)?,
        root_ca_crl: crl_as_der(bytes(raw.root_ca_crl, raw.root_ca_crl_size)?)?,
        pck_crl_issuer_chain: text(raw.pck_crl_issuer_chain, raw.pck_crl_issuer_chain_size)?,
        qe_identity: text(raw.qe_identity, raw.qe_identity_size)?,
        qe_identity_issuer_chain: text(
            raw.qe_identity_issuer_chain,
            raw.qe_identity_issuer_chain_size,
        )?,
    })
}

/// Each size counts a final NUL.
fn without_nul(bytes: &[u8]) -> Option<&str> {
    Some(std::str::from_utf8(bytes).ok()?.trim_end_matches('\0'))
}

/// A revocation list comes as the service sent it: as PEM, as DER in hexadecimal, or as DER. The collateral's version
/// does not tell which for the root's, since that may come straight from Intel.
fn crl_as_der(bytes: &[u8]) -> Option<Vec<u8>> {
    match bytes.first()? {
        b'-' => Some(pem::decode_vec(without_nul(bytes)?.as_bytes()).ok()?.1),
        // The tag of a sequence is 0x30.
        b'3' => hex::decode(without_nul(bytes)?.trim_end()).ok(),
        _ => AnyRef::decode(&mut SliceReader::new(bytes).ok()?).ok()?.to_der().ok(),
    }
}

#[cfg(test)]
mod stand_in;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test_platform::TestPlatform;

    #[test]
    fn a_revocation_list_is_read_in_each_form_that_a_service_sends() {
        let der =
            TestPlatform::default().collateral_at(std::time::Duration::from_secs(1 << 31)).pck_crl;
        let as_pem = pem::encode_string("X509 CRL", pem::LineEnding::LF, &der).unwrap();
        for form in [der.clone(), hex::encode(&der).into_bytes(), as_pem.into_bytes()] {
            assert_eq!(crl_as_der(&[&form[..], b"\0"].concat()).as_ref(), Some(&der));
        }
        assert_eq!(crl_as_der(b"<html>\0"), None);
    }
}
