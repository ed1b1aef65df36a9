//! An enclave's settings, from `[package.metadata.fastsgx]` in its manifest. Not a stable interface.

use std::ops::RangeInclusive;

use toml::{Table, Value};

/// The settings of one trusted crate.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    /// How many workers can be inside at once.
    pub thread_slots: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self { thread_slots: 8 }
    }
}

const NAMES: [&str; 1] = ["thread-slots"];

impl Settings {
    /// Reads the text of a `Cargo.toml`. An error is one sentence, with its remedy.
    pub fn from_manifest(manifest: &str) -> Result<Self, String> {
        let manifest: Table =
            manifest.trim_start_matches('\u{feff}').parse().map_err(|error: toml::de::Error| {
                format!("Cargo.toml is not valid: {}", error.message())
            })?;
        let mut settings = Self::default();
        let table =
            manifest.get("package").and_then(|package| package.get("metadata")?.get("fastsgx"));
        let Some(table) = table else { return Ok(settings) };
        let table = table.as_table().ok_or("`package.metadata.fastsgx` must be a table")?;
        for (name, value) in table {
            settings.set(name, value).map_err(|problem| {
                format!("`{name}` under [package.metadata.fastsgx] {problem}")
            })?;
        }
        Ok(settings)
    }

    fn set(&mut self, name: &str, value: &Value) -> Result<(), String> {
        match name.to_ascii_lowercase().replace('_', "-").as_str() {
            "thread-slots" => self.thread_slots = number(value, 1..=1024)?,
            other => {
                let nearest =
                    NAMES.iter().min_by_key(|known| strsim::damerau_levenshtein(known, other));
                return Err(format!(
                    "is not a setting; did you mean `{}`?",
                    nearest.unwrap_or(&"")
                ));
            }
        }
        Ok(())
    }
}

fn number(value: &Value, range: RangeInclusive<usize>) -> Result<usize, String> {
    let number = value.as_integer().and_then(|number| usize::try_from(number).ok());
    let number = number.or_else(|| value.as_str()?.trim().parse().ok());
    number
        .filter(|number| range.contains(number))
        .ok_or_else(|| format!("must be a whole number from {} to {}", range.start(), range.end()))
}
