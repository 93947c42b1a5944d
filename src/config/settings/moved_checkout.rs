//! Adapts the rules and commands that name the user's checkout to a copy of it elsewhere.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::Config;
use crate::config::Locations;

/// The paths by which settings may name a checkout.
#[derive(Clone, Serialize, Deserialize)]
pub(in crate::config) struct MovedCheckout {
    absolute: String,
    /// The path from the home folder, if the checkout lies in that.
    from_home: Option<String>,
}

impl From<&Locations> for MovedCheckout {
    fn from(locations: &Locations) -> Self {
        let top = top_of(locations);
        let home = locations.home.canonicalize().unwrap_or_else(|_| locations.home.clone());
        Self {
            absolute: top.display().to_string(),
            from_home: top.strip_prefix(home).ok().map(|inside| inside.display().to_string()),
        }
    }
}

impl MovedCheckout {
    /// Rewrites the config so that it names the checkout at `copy` instead.
    pub fn redirect(&self, config: &mut Config, copy: &Locations) {
        let to = top_of(copy).display().to_string();
        let workspace = &mut config.workspace;
        let commands = [&mut workspace.check, &mut workspace.setup, &mut workspace.teardown];
        for command in commands.into_iter().flatten() {
            *command = replace_path(command, &self.absolute, &to);
        }
        for hidden in &mut config.sandbox.hide {
            *hidden = self.replace_both(hidden, "~/", &to, &to);
        }
        // In a rule, an absolute path starts with two slashes.
        let in_rule = format!("(/{to}");
        config
            .permissions
            .filter_map(|_, rule| Some(self.replace_both(rule, "(~/", &in_rule, &to)));
    }

    /// Replaces the absolute path with `to`, and `home` followed by the path from the home folder
    /// with `from_home_to`.
    fn replace_both(&self, text: &str, home: &str, from_home_to: &str, to: &str) -> String {
        let text = replace_path(text, &self.absolute, to);
        match &self.from_home {
            Some(inside) => replace_path(&text, &format!("{home}{inside}"), from_home_to),
            None => text,
        }
    }
}

fn top_of(locations: &Locations) -> &Path {
    locations.roots().pop().unwrap_or(&locations.project)
}

/// Replaces the path `from` in a text, except where it is only the start of a longer name.
fn replace_path(text: &str, from: &str, to: &str) -> String {
    let mut parts = text.split(from);
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |replaced, rest| {
        let is_longer_name = rest.starts_with(|c: char| c.is_alphanumeric() || "-_.".contains(c));
        replaced + if is_longer_name { from } else { to } + rest
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_replaced_unless_it_starts_a_longer_name() {
        let line = "cd /code/app && cat /code/app/a /code/apple /code/app";
        let replaced = "cd /copy && cat /copy/a /code/apple /copy";
        assert_eq!(replace_path(line, "/code/app", "/copy"), replaced);
    }
}
