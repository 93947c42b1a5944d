//! The shape that a TOML file should have, and reading one against it.

mod node;

pub(crate) use node::{Node, Value};

pub(crate) type Fields = &'static [(&'static str, Schema)];

/// Judges a string. The error says what it must be.
pub(crate) type Check = fn(&str) -> Result<(), &'static str>;

pub(crate) enum Schema {
    Text(Check),
    Word(&'static [&'static str]),
    /// Text in another module's syntax. The error is that module's reason for refusing it.
    Parsed(fn(&str) -> Result<(), String>),
    Flag,
    /// A whole number, no smaller than this.
    Count(u32),
    /// A TCP port.
    Port,
    Dollars,
    /// Above 0, and at most 1.
    Share,
    List(&'static Schema),
    /// A list, whose brackets may be left out around one item.
    OneOrMore(&'static Schema),
    Table(Fields),
    /// The second, where a table is given; else the first.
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

/// A name or a command, in which a space that only looks like one would silently change the meaning.
pub(crate) fn exact(text: &str) -> Result<(), &'static str> {
    require(!text.trim().is_empty(), "some text, and not empty")?;
    require(
        !text.contains(is_invisible),
        "retyped: it holds an invisible character, such as a no-break space",
    )
}

pub(crate) fn is_invisible(c: char) -> bool {
    !c.is_ascii() && (c.is_whitespace() || matches!(c, '\u{200b}' | '\u{feff}'))
}

pub(crate) fn require(holds: bool, wanted: &'static str) -> Result<(), &'static str> {
    if holds { Ok(()) } else { Err(wanted) }
}

/// A key's path, as TOML spells it.
pub(crate) fn dotted(path: &[String]) -> String {
    path.iter().map(|part| toml_edit::Key::new(part).to_string()).collect::<Vec<_>>().join(".")
}
