//! Running one test in a process of its own.

use std::env;
use std::process::{Command, Output};
use std::sync::{Mutex, PoisonError};

use crate::deadline::TEST_LIMIT;
use crate::os;

const MARK: &str = "SUITE_CHILD";

/// Whether [`run_child`] started this process.
pub fn is_child() -> bool {
    env::var_os(MARK).is_some()
}

/// Runs the test with the full name `test` again, in a child that has the variables `vars`, and
/// there runs `body`. Returns what the child did, or `None` in the child.
pub fn run_child(test: &str, vars: &[(&str, &str)], body: impl FnOnce()) -> Option<Output> {
    if is_child() {
        os::die_after(TEST_LIMIT);
        body();
        return None;
    }
    // Children measure themselves, so they should not compete.
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    let mut child = Command::new(env::current_exe().unwrap());
    child.args([test, "--exact", "--nocapture"]).env(MARK, "1").envs(vars.iter().copied());
    let output = child.output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(text.contains("running 1 test"), "there is no test named {test}");
    print!("{text}{}", String::from_utf8_lossy(&output.stderr));
    Some(output)
}

/// Fails unless the child, if this is its parent, succeeded.
#[track_caller]
pub fn assert_passed(child: Option<Output>) {
    if let Some(Output { status, .. }) = child {
        assert!(status.success(), "the child ended with {status}");
    }
}

/// Runs `body` as the only test of a process, with a deadline. `test` is the caller's full name.
#[track_caller]
pub fn in_child(test: &str, body: impl FnOnce()) {
    assert_passed(run_child(test, &[], body));
}
