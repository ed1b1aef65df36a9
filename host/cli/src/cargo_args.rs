//! Reading, from the arguments meant for cargo, the few that also decide which enclaves to build.

use std::ffi::OsString;
use std::path::PathBuf;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct CargoArgs {
    pub packages: Vec<String>,
    pub excluded: Vec<String>,
    pub workspace: bool,
    /// The profile's folder under the target folder.
    pub profile: String,
    pub manifest_path: Option<PathBuf>,
    pub target_dir: Option<PathBuf>,
    pub target: Option<String>,
    /// `--offline`, if given in any form.
    pub offline: bool,
    /// Flags that change which packages depend on which.
    pub features: Vec<String>,
    pub quiet: bool,
}

impl CargoArgs {
    pub fn scan(verb: &str, words: &[OsString]) -> Self {
        let mut found = Self::default();
        let mut profile = if verb == "bench" { "release" } else { "dev" }.to_owned();
        let mut words = words.iter().map(|word| word.to_string_lossy().into_owned());
        while let Some(word) = words.next() {
            let (flag, attached) = match word.split_once('=') {
                Some((flag, value)) if flag.starts_with("--") => (flag, Some(value)),
                _ if word.len() > 2 && word.starts_with("-p") => ("-p", Some(&word[2..])),
                _ => (word.as_str(), None),
            };
            let mut value = || attached.map(String::from).or_else(|| words.next());
            match flag {
                "-p" | "--package" => found.packages.extend(value()),
                "--exclude" => found.excluded.extend(value()),
                "--workspace" | "--all" => found.workspace = true,
                "-r" | "--release" => profile = "release".into(),
                "--profile" => profile = value().unwrap_or(profile),
                "--manifest-path" => found.manifest_path = value().map(PathBuf::from),
                "--target-dir" => found.target_dir = value().map(PathBuf::from),
                "--target" => found.target = value(),
                "--offline" | "--frozen" => found.offline = true,
                "--all-features" => found.features.push(word.clone()),
                "-F" | "--features" => {
                    found.features.extend(value().map(|list| format!("--features={list}")))
                }
                "-q" | "--quiet" => found.quiet = true,
                _ => {}
            }
        }
        found.profile = match profile.as_str() {
            "dev" | "test" => "debug".into(),
            "bench" => "release".into(),
            _ => profile,
        };
        found
    }
}

/// Moves our own options, with their values, to just after the subcommand. Everything from the
/// first of cargo's arguments on is passed to cargo, and users should not have to know that.
pub fn hoist(words: &mut [OsString], ours: &[&str]) {
    let mut next = 2;
    while next < words.len() {
        let word = words[next].to_string_lossy();
        let len = match word.split_once('=') {
            Some((flag, _)) if ours.contains(&flag) => 1,
            None if ours.contains(&&*word) && next + 1 < words.len() => 2,
            _ => 0,
        };
        words[2..next + len].rotate_right(len);
        next += len.max(1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(line: &str) -> Vec<OsString> {
        line.split(' ').map(OsString::from).collect()
    }

    #[test]
    fn every_spelling_of_a_package_and_a_profile_is_read() {
        let found = CargoArgs::scan("run", &words("-p a -pb --package=c --bin x -r"));
        assert_eq!(
            (found.packages, found.profile),
            (["a", "b", "c"].map(String::from).into(), "release".into())
        );
        assert_eq!(CargoArgs::scan("test", &[]).profile, "debug");
        assert_eq!(CargoArgs::scan("bench", &[]).profile, "release");
        assert_eq!(CargoArgs::scan("bench", &words("--profile fast")).profile, "fast");
    }

    #[test]
    fn our_options_may_follow_cargos() {
        let mut line = words("tool build --release --key k.pem -p a --signature=s");
        hoist(&mut line, &["--key", "--signature"]);
        assert_eq!(line, words("tool build --signature=s --key k.pem --release -p a"));
    }
}
