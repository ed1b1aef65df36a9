//! An enclave's settings, from `[package.metadata.fastsgx]` in its manifest. Not a stable interface.

use std::ops::RangeInclusive;

use toml::{Table, Value};

/// The settings of one trusted crate.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    /// How many workers can be inside at once.
    pub thread_slots: usize,
    /// The bytes of heap, a whole number of pages.
    pub heap: usize,
    /// The bytes of stack for each thread, a whole number of pages.
    pub stack: usize,
    /// ISVPRODID.
    pub product_id: u16,
    /// ISVSVN.
    pub security_version: u16,
    /// Whether to harden the code against load value injection.
    pub lvi_hardening: bool,
    /// Whether a panic's text may leave a production enclave.
    pub reveal_panics: bool,
    /// The crate's cargo features to build the enclave with, besides its default ones.
    pub features: Vec<String>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            thread_slots: 8,
            heap: 32 << 20,
            stack: 256 << 10,
            product_id: 0,
            security_version: 0,
            lvi_hardening: false,
            reveal_panics: false,
            features: Vec::new(),
        }
    }
}

const NAMES: [&str; 8] = [
    "thread-slots",
    "heap",
    "stack",
    "product-id",
    "security-version",
    "lvi-hardening",
    "reveal-panics",
    "features",
];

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
            "heap" => self.heap = size(value, 256 << 10..=1 << 40)?,
            "stack" => self.stack = size(value, 32 << 10..=1 << 30)?,
            "product-id" => self.product_id = number(value, 0..=0xffff)? as u16,
            "security-version" => self.security_version = number(value, 0..=0xffff)? as u16,
            "lvi-hardening" => self.lvi_hardening = switch(value)?,
            "reveal-panics" => self.reveal_panics = switch(value)?,
            "features" => self.features = names(value).ok_or("must be a list of names")?,
            other => {
                let nearest = NAMES.iter().min_by_key(|known| {
                    (!other.contains(**known), strsim::damerau_levenshtein(known, other))
                });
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

fn switch(value: &Value) -> Result<bool, String> {
    let switch =
        value.as_bool().or_else(|| value.as_str()?.trim().to_ascii_lowercase().parse().ok());
    switch.ok_or_else(|| "must be true or false".into())
}

fn names(value: &Value) -> Option<Vec<String>> {
    value.as_array()?.iter().map(|name| name.as_str().map(String::from)).collect()
}

/// A number of bytes, rounded up to whole pages.
fn size(value: &Value, range: RangeInclusive<usize>) -> Result<usize, String> {
    let bytes = value.as_integer().and_then(|bytes| usize::try_from(bytes).ok());
    let bytes = bytes.or_else(|| parse_size(value.as_str()?));
    let bytes = bytes.ok_or("must be a size, such as \"64MiB\", or a number of bytes")?;
    if !range.contains(&bytes) {
        let (least, most) = (range.start() >> 10, range.end() >> 30);
        return Err(format!("is {bytes} bytes; set it between {least} KiB and {most} GiB"));
    }
    Ok(bytes.next_multiple_of(4096))
}

/// Memory is sized in powers of two, so `MB` and `m` mean `MiB`.
fn parse_size(text: &str) -> Option<usize> {
    let text = text.trim().to_ascii_lowercase().replace('_', "");
    if let Some(hex) = text.strip_prefix("0x") {
        return usize::from_str_radix(hex, 16).ok();
    }
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    let amount: f64 = text[..text.len() - unit.len()].parse().ok()?;
    let shift = match unit.trim_start() {
        "" | "b" | "bytes" if amount.fract() == 0.0 => 0,
        "k" | "kb" | "kib" => 10,
        "m" | "mb" | "mib" => 20,
        "g" | "gb" | "gib" => 30,
        _ => return None,
    };
    Some((amount * f64::from(1 << shift)).ceil() as usize)
}
