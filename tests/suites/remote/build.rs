//! Sets the conditions under which some tests run. Otherwise they show as ignored.

use std::env;
use std::path::Path;

/// Quotes and certificates from real hardware. They are not part of this project.
const SAMPLES: &str = "../../../../shared/attestation";

fn main() {
    println!("cargo:rustc-check-cfg=cfg(peers, samples, built_for_hardware)");
    println!("cargo:rerun-if-env-changed=FASTSGX_SKIP_NOTHING");
    println!("cargo:rerun-if-env-changed=FASTSGX_BUILT_FOR");
    let samples =
        Path::new(&env::var_os("CARGO_MANIFEST_DIR").expect("cargo sets it")).join(SAMPLES);
    println!("cargo:rustc-env=SAMPLES={}", samples.display());
    for (name, holds) in [
        ("peers", env::var_os("FASTSGX_SKIP_NOTHING").is_some()),
        ("samples", samples.is_dir()),
        ("built_for_hardware", env::var_os("FASTSGX_BUILT_FOR").is_some()),
    ] {
        if holds {
            println!("cargo:rustc-cfg={name}");
        }
    }
}
