//! Completes the name of a slash command, in a task or a message.

use super::field::Field;
use super::fuzzy::rank;
use crate::config::SlashCommand;

/// The slash commands that match the field's text, best first. Nothing matches unless the whole
/// text is one word that begins with a slash.
pub fn matching<'a>(field: &Field, commands: &'a [SlashCommand]) -> Vec<&'a SlashCommand> {
    let word = field.word();
    let Some(typed) = word.strip_prefix('/').filter(|_| field.text() == word) else {
        return Vec::new();
    };
    let ranked = rank(typed, commands.iter().map(|command| &command.name));
    ranked.into_iter().map(|index| &commands[index]).collect()
}
