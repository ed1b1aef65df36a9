//! These tests show as ignored outside the emulation.

fn main() {
    println!("cargo:rustc-check-cfg=cfg(emulated)\ncargo:rerun-if-env-changed=FASTSGX_EMULATION");
    if std::env::var_os("FASTSGX_EMULATION").is_some() {
        println!("cargo:rustc-cfg=emulated");
    }
}
