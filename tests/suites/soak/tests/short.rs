//! The soak that every run of the workspace's tests includes.

use std::process::Command;

#[test]
fn ten_seconds_lose_nothing_and_leak_nothing() {
    let soak = Command::new(env!("CARGO_BIN_EXE_soak")).args(["--seconds", "10"]).status();
    assert!(soak.unwrap().success());
}
