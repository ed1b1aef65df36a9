//! Sets `cfg(sgx_sdk)` where `SGX_SDK` names an SDK, so that tests that need one are otherwise ignored.

fn main() {
    println!("cargo:rustc-check-cfg=cfg(sgx_sdk)");
    println!("cargo:rerun-if-env-changed=SGX_SDK");
    if std::env::var_os("SGX_SDK").is_some_and(|sdk| !sdk.is_empty()) {
        println!("cargo:rustc-cfg=sgx_sdk");
    }
}
