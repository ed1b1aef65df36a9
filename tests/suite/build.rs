//! Says where the tests will run, so that one which cannot run there shows as ignored.

fn main() {
    for (name, variable, value) in
        [("built_for_hardware", "FASTSGX_BUILT_FOR", "HW"), ("emulated", "FASTSGX_EMULATION", "1")]
    {
        println!("cargo:rustc-check-cfg=cfg({name})");
        println!("cargo:rerun-if-env-changed={variable}");
        if std::env::var_os(variable).is_some_and(|set| set == value) {
            println!("cargo:rustc-cfg={name}");
        }
    }
}
