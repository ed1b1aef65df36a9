//! A program that was built for hardware refuses the embedded back end, so a test that needs that
//! shows as ignored there.

fn main() {
    println!("cargo:rustc-check-cfg=cfg(built_for_hardware)");
    println!("cargo:rerun-if-env-changed=FASTSGX_BUILT_FOR");
    if std::env::var_os("FASTSGX_BUILT_FOR").is_some_and(|mode| mode == "HW") {
        println!("cargo:rustc-cfg=built_for_hardware");
    }
}
