//! Describes the shape that a TOML file must have, and holds the values that have been checked
//! against it.
//!
//! A `Schema` is constant data, and a `Node` keeps its line for error messages. This module
//! never reads a file.

mod node;

pub(crate) use node::{Node, Value};

/// The keys of a table, each with the schema of its value.
pub(crate) type Fields = &'static [(&'static str, Schema)];

/// Checks a string. The error completes the sentence "it must be …".
pub(crate) type Check = fn(&str) -> Result<(), &'static str>;

/// The values that are allowed at one place in a TOML file.
#[derive(Clone, Copy)]
pub(crate) enum Schema {
    Text(Check),
    /// One of these words.
    Word(&'static [&'static str]),
    /// Text in another module's syntax. The error is that module's reason for refusing it.
    Parsed(fn(&str) -> Result<(), String>),
    Flag,
    /// A whole number, no smaller than this.
    Count(u32),
    /// A TCP port.
    Port,
    Dollars,
    /// A fraction that is above 0 and at most 1.
    Fraction,
    List(&'static Schema),
    /// A list, whose brackets may be left out around one item.
    OneOrMore(&'static Schema),
    Table(Fields),
    /// A value of the second schema if a table is given, and otherwise of the first.
    OrTable(&'static Schema, &'static Schema),
    /// Another program's table, of which we read only these keys.
    Foreign(Fields),
    /// A table whose keys the user chooses.
    Named(&'static Schema),
}

pub(crate) const ANY_TEXT: Schema = Schema::Text(|_| Ok(()));
pub(crate) const TEXT: Schema = Schema::Text(exact);
pub(crate) const PROSE: Schema =
    Schema::Text(|text| require(!text.trim().is_empty(), "some text, and not empty"));

/// Checks a name or a command. It refuses invisible characters, because one that looks like a space
/// would silently change the meaning.
pub(crate) fn exact(text: &str) -> Result<(), &'static str> {
    require(!text.trim().is_empty(), "some text, and not empty")?;
    require(
        !text.contains(is_invisible),
        "retyped: it holds an invisible character, such as a no-break space",
    )
}

/// Whether `c` is a non-ASCII space or has no width.
pub(crate) fn is_invisible(c: char) -> bool {
    !c.is_ascii() && (c.is_whitespace() || matches!(c, '\u{200b}' | '\u{feff}'))
}

/// Fails with `wanted` unless the condition holds.
pub(crate) fn require(holds: bool, wanted: &'static str) -> Result<(), &'static str> {
    if holds { Ok(()) } else { Err(wanted) }
}

/// A key's path, as TOML spells it.
pub(crate) fn dotted(path: &[String]) -> String {
    path.iter().map(|part| toml_edit::Key::new(part).to_string()).collect::<Vec<_>>().join(".")
}
