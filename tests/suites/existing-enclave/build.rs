//! Where `SGX_SDK` is set: compiles the untrusted half of the EDL, and links Intel's loader.

use std::env;
use std::process::Command;

fn main() {
    println!("cargo:rustc-check-cfg=cfg(sdk)");
    println!("cargo:rerun-if-env-changed=SGX_SDK");
    println!("cargo:rerun-if-env-changed=SGX_MODE");
    println!("cargo:rerun-if-changed=enclave/tally.edl");
    println!("cargo:rerun-if-changed=../../../enclave/fastsgx.edl");
    let Some(sdk) = env::var("SGX_SDK").ok().filter(|sdk| !sdk.is_empty()) else { return };
    let [here, out] = ["CARGO_MANIFEST_DIR", "OUT_DIR"].map(|name| env::var(name).unwrap());
    let run = |program: &str, arguments: &[&str]| {
        let status = Command::new(program).args(arguments).current_dir(&out).status();
        assert!(status.is_ok_and(|status| status.success()), "{program} failed; check SGX_SDK");
    };
    let (edl, imports) = (format!("{here}/enclave/tally.edl"), format!("{here}/../../../enclave"));
    run(&format!("{sdk}/bin/x64/sgx_edger8r"), &["--untrusted", &edl, "--search-path", &imports]);
    run("cc", &["-fPIC", "-I", &format!("{sdk}/include"), "-c", "tally_u.c"]);
    run("ar", &["rcs", "libtally_u.a", "tally_u.o"]);

    let on_hardware = env::var("SGX_MODE").is_ok_and(|mode| mode.trim().eq_ignore_ascii_case("HW"));
    let suffix = if on_hardware { "" } else { "_sim" };
    println!("cargo:rustc-cfg=sdk");
    println!("cargo:rustc-env=SDK_FOLDER={sdk}");
    println!("cargo:rustc-env=SDK_SUFFIX={suffix}");
    println!("cargo:rustc-link-search=native={out}");
    println!("cargo:rustc-link-search=native={sdk}/lib64");
    println!("cargo:rustc-link-lib=static=tally_u");
    println!("cargo:rustc-link-lib=dylib=sgx_urts{suffix}");
    if !on_hardware {
        // The older kind of search path also serves the libraries that the simulator needs.
        for word in ["--disable-new-dtags", "-rpath", &format!("{sdk}/sdk_libs")] {
            println!("cargo:rustc-link-arg=-Xlinker\ncargo:rustc-link-arg={word}");
        }
    }
}
