//! Whether this user may load the quoting enclave.

use std::path::Path;

use rustix::fs::Access;

use crate::Error;

/// With this set, Intel's library asks the AESM service, which has the device to itself.
const USES_SERVICE: &str = "SGX_AESM_ADDR";
const SERVICE_SOCKET: &str = "/var/run/aesmd/aesm.socket";
const DEVICE: &str = "/dev/sgx_provision";

/// Says how this process would reach the quoting enclave, or why it cannot.
pub fn check_access() -> Result<String, Error> {
    match std::env::var_os(USES_SERVICE) {
        Some(_) => check_service(Path::new(SERVICE_SOCKET)),
        None => check_device(Path::new(DEVICE)),
    }
}

fn check_service(socket: &Path) -> Result<String, Error> {
    let name = socket.display();
    socket.exists().then(|| format!("through the AESM service at {name}")).ok_or(Error::Access(
        format!(
            "{USES_SERVICE} is set, and there is no {name}; install `sgx-aesm-service` and \
         `libsgx-aesm-quote-ex-plugin` and start `aesmd`, or unset it"
        ),
    ))
}

fn check_device(device: &Path) -> Result<String, Error> {
    let name = device.display();
    match rustix::fs::access(device, Access::READ_OK | Access::WRITE_OK) {
        Ok(()) => Ok(format!("through {name}")),
        Err(_) if device.exists() => Err(Error::Access(format!(
            "this user may not open {name}; run `sudo usermod -aG sgx_prv $USER` and log in again, \
             or set {USES_SERVICE}=1 to ask the AESM service"
        ))),
        Err(_) => Err(Error::Access(format!(
            "there is no {name}; turn SGX on in the BIOS and use Linux 5.11 or later, and give a \
             container that device too"
        ))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_device_or_service_has_a_remedy() {
        let (missing, present) = (Path::new("/nonexistent/sgx"), Path::new("/dev/null"));
        assert!(check_device(missing).unwrap_err().to_string().contains("BIOS"));
        assert!(check_service(missing).unwrap_err().to_string().contains("aesmd"));
        assert_eq!(check_device(present), Ok("through /dev/null".into()));
    }
}
