//! A value that was read and checked, with its line.

use std::collections::BTreeMap;
use std::fmt;

/// A TOML value that has been checked against its schema, with the line that it is on.
#[derive(Clone, Debug)]
pub struct Node {
    pub line: usize,
    pub value: Value,
}

/// The content of a [`Node`].
#[derive(Clone, Debug)]
pub enum Value {
    Text(String),
    Flag(bool),
    Count(u32),
    Number(f64),
    List(Vec<Node>),
    Table(BTreeMap<String, Node>),
    /// An invalid value that has been reported. It is kept so that it isn't reported as missing
    /// too.
    Bad,
}

impl Node {
    pub fn text(&self) -> Option<&str> {
        if let Value::Text(text) = &self.value { Some(text) } else { None }
    }

    pub fn string(&self) -> Option<String> {
        self.text().map(str::to_owned)
    }

    pub fn flag(&self) -> Option<bool> {
        if let Value::Flag(flag) = self.value { Some(flag) } else { None }
    }

    pub fn count(&self) -> Option<usize> {
        if let Value::Count(count) = self.value { count.try_into().ok() } else { None }
    }

    pub fn number(&self) -> Option<f64> {
        if let Value::Number(number) = self.value { Some(number) } else { None }
    }

    pub fn items(&self) -> &[Node] {
        if let Value::List(items) = &self.value { items } else { &[] }
    }

    pub fn strings(&self) -> Vec<String> {
        self.items().iter().filter_map(Self::string).collect()
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        if let Value::Table(table) = &self.value { table.get(key) } else { None }
    }

    pub fn is_bad(&self) -> bool {
        matches!(self.value, Value::Bad)
    }
}

/// Writes the value on one line. Different values never give the same text.
impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.value {
            Value::Text(text) => write!(f, "{text:?}"),
            Value::Flag(flag) => flag.fmt(f),
            Value::Count(count) => count.fmt(f),
            Value::Number(number) => number.fmt(f),
            Value::List(items) => {
                write!(f, "[{}]", items.iter().map(Self::to_string).collect::<Vec<_>>().join(", "))
            }
            Value::Table(table) => f
                .debug_map()
                .entries(table.iter().map(|(key, node)| (key, node.to_string())))
                .finish(),
            Value::Bad => f.write_str("?"),
        }
    }
}
