//! What each `quote3_error_t` of quoting and of fetching collateral means. The other values are of verifying, which
//! Intel's libraries are not used for.

macro_rules! statuses {
    ($($($name:ident = $number:literal),+ => $text:literal;)*) => {
        $($(const $name: u32 = $number;)+)*

        /// What went wrong, and what to do.
        pub(crate) fn explain(status: u32) -> &'static str {
            match status {
                $($($name)|+ => $text,)*
                _ => "Intel's library failed; look the number up in sgx_ql_lib_common.h",
            }
        }
    };
}

// The names are those of the header, which a test compares the numbers with.
statuses! {
    SGX_QL_ERROR_UNEXPECTED = 0xe001
        => "Intel's library failed and gave no reason; run `cargo fastsgx doctor`, and read the system's log";
    SGX_QL_ERROR_INVALID_PARAMETER = 0xe002
        => "Intel's library refused an argument; check `pccs_url` in /etc/sgx_default_qcnl.conf, and that its packages are of one release";
    SGX_QL_ERROR_OUT_OF_MEMORY = 0xe003
        => "Intel's library ran out of memory; free some, and try again";
    SGX_QL_ERROR_ECDSA_ID_MISMATCH = 0xe004, SGX_QL_ERROR_STORED_KEY = 0xe007, SGX_QL_ERROR_PUB_KEY_ID_MISMATCH = 0xe008, SGX_QL_ATT_KEY_BLOB_ERROR = 0xe00a, SGX_QL_ATT_KEY_NOT_INITIALIZED = 0xe00f
        => "the attestation key is missing or out of date, as after a microcode update; try again, which makes a new one";
    SGX_QL_PATHNAME_BUFFER_OVERFLOW_ERROR = 0xe005, SGX_QL_FILE_ACCESS_ERROR = 0xe006
        => "the attestation key could not be stored; check that the quote provider's cache folder can be written";
    SGX_QL_ERROR_INVALID_PCE_SIG_SCHEME = 0xe009, SGX_QL_UNSUPPORTED_ATT_KEY_ID = 0xe00b, SGX_QL_UNSUPPORTED_LOADING_POLICY = 0xe00c
        => "Intel's packages do not agree with each other; install all of them from one release";
    SGX_QL_INTERFACE_UNAVAILABLE = 0xe00d, SGX_QL_ENCLAVE_LOAD_ERROR = 0xe016
        => "Intel's own enclaves could not be loaded; install `libsgx-ae-pce`, `libsgx-ae-qe3` and `libsgx-ae-id-enclave`, and check that this user is in the groups `sgx` and `sgx_prv`";
    SGX_QL_PLATFORM_LIB_UNAVAILABLE = 0xe00e
        => "the quote provider was not found; install `libsgx-dcap-default-qpl`";
    SGX_QL_ATT_KEY_CERT_DATA_INVALID = 0xe010, SGX_QL_KEY_CERTIFCATION_ERROR = 0xe018
        => "the platform certificate does not fit this CPU; have the collateral service (PCCS) refresh it, and empty the quote provider's cache";
    SGX_QL_NO_PLATFORM_CERT_DATA = 0xe011, SGX_QL_CERTS_UNAVAILABLE = 0xe049
        => "the collateral service (PCCS) has no certificate for this machine; register the machine with Intel, by the package `sgx-ra-service` or by `PCKIDRetrievalTool`";
    SGX_QL_OUT_OF_EPC = 0xe012
        => "there is no enclave memory left for the quoting enclave; unload some enclaves, or give SGX more in the BIOS";
    SGX_QL_ERROR_REPORT = 0xe013, SGX_QL_INVALID_REPORT = 0xe015, SGX_QL_UNABLE_TO_GENERATE_QE_REPORT = 0xe017, SGX_QL_UNABLE_TO_GENERATE_REPORT = 0xe01e
        => "the quoting enclave refused the report; check that the enclave was built with SGX_MODE=HW, and try again";
    SGX_QL_ENCLAVE_LOST = 0xe014
        => "the quoting enclave was lost to a suspend; try again";
    SGX_QL_NETWORK_ERROR = 0xe019, SGX_QL_NETWORK_FAILURE = 0xe041
        => "the collateral service (PCCS) cannot be reached; check `pccs_url` in /etc/sgx_default_qcnl.conf, and any proxy";
    SGX_QL_MESSAGE_ERROR = 0xe01a, SGX_QL_UNKNOWN_MESSAGE_RESPONSE = 0xe044, SGX_QL_ERROR_MESSAGE_PARSING_ERROR = 0xe046, SGX_QL_INTERNAL_SERVER_ERROR = 0xe063, SGX_QL_PERSISTENT_STORAGE_ERROR = 0xe045
        => "the collateral service (PCCS) gave a wrong answer; read its log, and check its key for Intel's service";
    SGX_QL_NO_QUOTE_COLLATERAL_DATA = 0xe01b, SGX_QL_UNABLE_TO_GET_COLLATERAL = 0xe034, SGX_QL_QEIDENTITY_NOT_FOUND = 0xe061, SGX_QL_TCBINFO_NOT_FOUND = 0xe062
        => "the collateral service (PCCS) has no collateral for this model of CPU; let it reach Intel's service, or fill its cache with `pccsadmin`";
    SGX_QL_QUOTE_CERTIFICATION_DATA_UNSUPPORTED = 0xe01c, SGX_QL_QUOTE_FORMAT_UNSUPPORTED = 0xe01d
        => "the quote holds no platform certificate; install `libsgx-dcap-default-qpl`, and set `pccs_url` in /etc/sgx_default_qcnl.conf";
    SGX_QL_ERROR_INVALID_PRIVILEGE = 0xe035
        => "this user may not load the quoting enclave; run `sudo usermod -aG sgx_prv $USER` and log in again, or set SGX_AESM_ADDR=1";
    SGX_QL_UNSUPPORTED_MODE = 0xe03e
        => "the AESM service cannot do this; unset SGX_AESM_ADDR";
    SGX_QL_NO_DEVICE = 0xe03f
        => "there is no SGX device; turn SGX on in the BIOS, and use Linux 5.11 or later";
    SGX_QL_SERVICE_UNAVAILABLE = 0xe040
        => "the AESM service does not answer; install `libsgx-aesm-quote-ex-plugin` and start `aesmd`, or unset SGX_AESM_ADDR";
    SGX_QL_SERVICE_TIMEOUT = 0xe042, SGX_QL_ERROR_BUSY = 0xe043
        => "the AESM service or the collateral service is busy; try again later";
    SGX_QL_PLATFORM_UNKNOWN = 0xe047
        => "the collateral service (PCCS) does not know this machine; register it there with `PCKIDRetrievalTool`";
    SGX_QL_UNKNOWN_API_VERSION = 0xe048, SGX_QL_COLLATERAL_VERSION_NOT_SUPPORTED = 0xe053
        => "the collateral service is of a version that is not supported; end `pccs_url` in /etc/sgx_default_qcnl.conf with `/sgx/certification/v4/`";
    SGX_QL_PSW_NOT_AVAILABLE = 0xe052
        => "Intel's loader was not found; install `libsgx-urts`";
    SGX_QL_ROOT_CA_UNTRUSTED = 0xe065
        => "the certificate of the collateral service (PCCS) is not trusted; add its root to the system's";
    SGX_QL_CONFIG_INVALID_JSON = 0xe067
        => "/etc/sgx_default_qcnl.conf is not valid JSON; correct it";
}

/// Whether a missing device, group or service could be the cause.
pub(crate) fn may_be_access(status: u32) -> bool {
    matches!(
        status,
        SGX_QL_ERROR_UNEXPECTED
            | SGX_QL_INTERFACE_UNAVAILABLE
            | SGX_QL_ENCLAVE_LOAD_ERROR
            | SGX_QL_SERVICE_UNAVAILABLE
    )
}
