//! Changes to the environment of a child process.

use std::process::Command;

/// A variable to set, or with `None` to remove.
pub type Variable = (String, Option<String>);

/// A later change wins over an earlier one.
pub fn change(command: &mut Command, variables: &[Variable]) {
    for (name, value) in variables {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
}
