//! Checks on errors.

use std::fmt::{Debug, Display};

use fastsgx::{Error, Failure};

/// Fails unless the text of `error` has each of `phrases`.
#[track_caller]
pub fn assert_says(error: impl Display, phrases: &[&str]) {
    let text = error.to_string();
    for phrase in phrases {
        assert!(text.contains(phrase), "{text:?} does not say {phrase:?}");
    }
}

/// What an unload or a shutdown has lost. Panics on any other outcome.
#[track_caller]
pub fn abandoned(result: fastsgx_host::Result<()>) -> fastsgx_host::Abandoned {
    match result {
        Err(fastsgx_host::Error::Abandoned(lost)) => *lost,
        other => panic!("expected abandoned work, and got {other:?}"),
    }
}

/// Why a call failed. Panics on any other outcome.
#[track_caller]
pub fn failure<T: Debug>(result: fastsgx::Result<T>) -> Failure {
    match result {
        Err(Error::Call { failure, .. }) => failure,
        other => panic!("expected a failed call, and got {other:?}"),
    }
}
