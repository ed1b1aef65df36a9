//! Which changes of the API have their upgrade step in `CHANGELOG.md`.

use super::paths::paths;

/// The upgrade steps of the changes that have not been released.
pub struct UpgradeSteps<'a>(&'a str);

impl<'a> UpgradeSteps<'a> {
    /// The part under `### Upgrading`, in the part under `## Unreleased`.
    pub fn new(changelog: &'a str) -> Self {
        let section = |text: &'a str, heading: &str, next: &str| {
            let body = text.split_once(heading).map_or("", |(_, body)| body);
            body.split(next).next().unwrap_or_default()
        };
        let unreleased = section(changelog, "\n## Unreleased\n", "\n## ");
        Self(section(unreleased, "\n### Upgrading\n", "\n### "))
    }

    /// Whether a step names the item of `line`, by its whole path and in backticks. Naming a type or a
    /// module covers its members only if it `is_gone` itself.
    pub fn cover(&self, line: &str, is_gone: impl Fn(&str) -> bool) -> bool {
        let Some(item) = subject(line) else { return false };
        let item = item.as_str();
        let owners =
            item.rmatch_indices("::").map(|(end, _)| &item[..end]).filter(|owner| is_gone(owner));
        std::iter::once(item).chain(owners).any(|path| self.0.contains(&format!("`{path}`")))
    }
}

/// The item that a line declares, or the type that it implements a trait for.
pub fn subject(line: &str) -> Option<String> {
    let implementor = line.split_once(" for ").filter(|_| line.starts_with("impl"));
    let text = implementor.and_then(|(_, rest)| paths(rest).next().map(|_| rest)).unwrap_or(line);
    let path = paths(text).next()?;
    // A member of a generic type comes after the type's parameters: `Call<R>::wait`.
    let rest = text.split_once(path)?.1;
    let mut depth = 0;
    let end = rest.find(|c| {
        depth += i32::from(c == '<') - i32::from(c == '>');
        depth == 0
    });
    let member =
        end.filter(|_| rest.starts_with('<')).and_then(|end| rest[end + 1..].strip_prefix("::"));
    let name =
        member.and_then(|member| member.split(|c: char| !c.is_alphanumeric() && c != '_').next());
    Some(name.map_or(path.into(), |name| format!("{path}::{name}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    const CHANGELOG: &str = "# Changelog\n\n## Unreleased\n\n### Upgrading\n\n\
        - `fastsgx::Call::wait` is gone, and so are `fastsgx::Old` and a trait of `fastsgx::Kept`.\n\n\
        ### Added\n\n- `fastsgx::Added`\n\n## 0.1\n\n### Upgrading\n\n- `fastsgx::Released`\n";

    fn is_covered(line: &str) -> bool {
        UpgradeSteps::new(CHANGELOG).cover(line, |path| path == "fastsgx::Old")
    }

    #[test]
    fn a_step_covers_what_it_names_and_the_members_of_what_is_gone() {
        assert!(is_covered("pub fn fastsgx::Call<Option<R>>::wait(self) -> fastsgx::Result<R>"));
        assert!(is_covered("pub fn fastsgx::Old::new() -> Self"));
        assert!(is_covered("impl fastsgx::Place for &fastsgx::Kept"));
    }

    #[test]
    fn nothing_else_is_covered() {
        assert!(!is_covered("pub fn fastsgx::Call<R>::start(self) -> fastsgx::Old"));
        assert!(!is_covered("pub fn fastsgx::Kept::new() -> Self"));
        assert!(!is_covered("pub struct fastsgx::Added"));
        assert!(!is_covered("pub struct fastsgx::Released"));
    }
}
