//! Finding instructions that the simulator accepts and hardware refuses.
//!
//! Every enclave holds some in the SDK's own code, where nothing reaches them. So one of the user's
//! functions is always reported, and one of the SDK's only if the user's code leads to it.

mod code;
mod decode;
mod origin;
mod refused;

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{bail, Result};

use self::code::{Code, Kind, Piece};
use self::origin::{Origin, Origins};
use crate::sdk::Sdk;
use crate::shell;

/// The SDK's own calls to these stop short of the instruction. It hands its crypto library the CPU's
/// features on entry, so that skips its probe, and its unwinder never meets a signal frame.
const GUARDED: [&str; 6] = [
    "cpGetFeature",
    "ippcpInit",
    "ippcpSafeInit",
    "ippcpSetCpuFeatures",
    "owncpSetCpuFeaturesAndIdx",
    "_ULx86_64_sigreturn",
];

/// Fails, naming each function at fault, unless hardware would run all of the enclave.
pub fn check(enclave: &Path, sdk: &Sdk) -> Result<()> {
    let bytes = shell::read(enclave)?;
    let code = match Code::read(&bytes) {
        Ok(code) => code,
        Err(problem) => bail!("{} {problem}", enclave.display()),
    };
    let libraries = origin::libraries(sdk)?;
    let origins = Origins::new(&libraries, &code);

    let (mut findings, mut remedies) = (BTreeSet::new(), BTreeSet::new());
    for piece in code.pieces.iter().filter(|piece| !piece.refused.is_empty()) {
        let culprits = match origins.of(piece) {
            Origin::User => vec![piece.name()],
            // Between its functions, the SDK's assembly keeps tables that only look like code.
            Origin::Sdk if piece.kind == Kind::Function => ways_into(piece, &code, &origins),
            Origin::Sdk | Origin::Simulator => continue,
        };
        let names: Vec<_> = piece.refused.iter().map(|refused| refused.name.as_str()).collect();
        for culprit in culprits {
            findings.insert(format!("  {} in {culprit}\n", names.join(", ")));
            remedies.extend(piece.refused.iter().map(|refused| refused.remedy));
        }
    }
    if !findings.is_empty() {
        bail!(
            "SGX hardware refuses these instructions, though the simulator may run them:\n{}{}",
            String::from_iter(findings),
            Vec::from_iter(remedies).join("\n")
        );
    }
    Ok(())
}

/// Each way in which the user's code or data leads to `holder`, a function of the SDK.
fn ways_into(holder: &Piece<'_>, code: &Code<'_>, origins: &Origins<'_>) -> Vec<String> {
    let mut ways = Vec::new();
    let (mut pending, mut seen) = (vec![holder], BTreeSet::from([holder.start]));
    while let Some(callee) = pending.pop() {
        let through = match callee.start == holder.start {
            true => String::new(),
            false => format!(" through {}", callee.name()),
        };
        let way = |user: &str| format!("the SDK's {}, reached from {user}{through}", holder.name());
        if code.is_in_a_table(callee) {
            ways.push(way("a table of function pointers"));
        }
        for caller in code.users_of(callee) {
            if origins.of(caller) == Origin::User {
                ways.push(way(&caller.name()));
            } else if caller.kind == Kind::Function
                && !GUARDED.contains(&callee.symbol)
                && seen.insert(caller.start)
            {
                pending.push(caller);
            }
        }
    }
    ways
}
