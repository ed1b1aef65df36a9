//! The test that needs Debian's HAProxy is ignored unless a variable asks for it.

fn main() {
    println!("cargo:rustc-check-cfg=cfg(peers)");
    println!("cargo:rerun-if-env-changed=FASTSGX_SKIP_NOTHING");
    if std::env::var_os("FASTSGX_SKIP_NOTHING").is_some() {
        println!("cargo:rustc-cfg=peers");
    }
}
