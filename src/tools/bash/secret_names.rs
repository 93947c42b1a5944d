//! Finds the likely secrets that a command line names, whatever its programs would do with them.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::read_set::ReadSet;
use super::script::Script;
use super::word::Expansion;
use crate::tools::files::path_policy::PathPolicy;

/// The reason to ask, if the line names a likely secret from any of `folders`. A name also counts
/// inside quotes and options, as in `python -c "open('.env')"`, but only if the file exists.
pub fn reason_to_ask(
    line: &str,
    script: &Script,
    folders: &[PathBuf],
    policy: &PathPolicy,
) -> Option<String> {
    let is_in_name = |c: char| c.is_alphanumeric() || "._-/+".contains(c);
    let words = script.commands.iter().flatten();
    let mut names: BTreeSet<_> = line.split(|c| !is_in_name(c)).map(str::to_owned).collect();
    names.extend(words.clone().map(|word| word.text.clone()));
    folders.iter().find_map(|cwd| {
        let patterns = words.clone().filter(|word| word.expansion == Expansion::Glob);
        let matches = patterns.flat_map(|word| ReadSet::new(policy, cwd).expand(&word.text));
        let mut places = names.iter().cloned().chain(matches).flat_map(|name| {
            let inside = policy.locate(cwd, &name);
            inside.map_or_else(|_| policy.resolve_outside(cwd, &name), |resolved| vec![resolved])
        });
        // Files outside, whose root is `/`, don't count. The sandbox hides the secrets there, and
        // the system's certificates only look like secrets.
        let is_secret = |resolved: &_| policy.is_secret(resolved);
        let secret = places
            .find(|file| file.root.parent().is_some() && file.real.is_file() && is_secret(file))?;
        Some(format!("it names `{}`, which may hold secrets", secret.shown))
    })
}
