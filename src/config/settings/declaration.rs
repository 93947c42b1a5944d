//! The types with which a setting is declared once: its key, its schema and its effect.

use std::time::Duration;

use super::layers::Setting;
use super::values;
use crate::engine::Limits;
use crate::schema::Schema;

/// Declares one key of a table whose settings are applied to a `T`.
pub(super) struct Declaration<T> {
    /// The dotted key, from the table down. A last part of `*` stands for any name.
    key: &'static str,
    schema: Schema,
    /// Called for each layer that sets the key, the weakest first. The value may be one that the
    /// schema has rejected, for which the accessors of [`Setting`] return nothing.
    apply: fn(&mut T, &Setting),
}

/// When a setting in a project's own config has to be trusted before it takes effect.
#[derive(Clone, Copy)]
pub(super) enum NeedsTrust {
    Always,
    /// For a setting that can only restrict a run or change how it looks.
    Never,
    /// The function is given the setting, and the limits in the user's own config.
    If(fn(&Setting, &Limits) -> bool),
}

impl<T> Declaration<T> {
    pub const fn new(key: &'static str, schema: Schema, apply: fn(&mut T, &Setting)) -> Self {
        Self { key, schema, apply }
    }

    /// Whether `path`, which counts from this declaration's table, is the declared key.
    pub fn matches(&self, path: &[String]) -> bool {
        let parts = self.key.split('.');
        parts.clone().count() == path.len()
            && parts.zip(path).all(|(declared, given)| declared == "*" || declared == given)
    }

    pub fn apply(&self, target: &mut T, setting: &Setting) {
        (self.apply)(target, setting);
    }
}

/// Applies one setting of a named table, such as `[backends.NAME]`.
pub(super) fn apply_in_table<T>(
    declarations: &[Declaration<T>],
    target: &mut T,
    setting: &Setting,
) {
    if let Some(declaration) =
        declarations.iter().find(|declaration| declaration.matches(&setting.key[2..]))
    {
        declaration.apply(target, setting);
    }
}

/// Builds the schema of a table, with its keys in the order of their declarations.
///
/// A [`Schema`] refers to its parts for the life of the program, so this leaks them. Call it only to
/// initialize a static.
pub(super) fn schema_of<'a, T: 'a>(
    declarations: impl IntoIterator<Item = &'a Declaration<T>>,
) -> Schema {
    let keys: Vec<_> =
        declarations.into_iter().map(|declaration| (declaration.key, declaration.schema)).collect();
    nest(&keys)
}

fn nest(keys: &[(&'static str, Schema)]) -> Schema {
    let mut fields: Vec<(&'static str, Schema)> = Vec::new();
    for &(key, schema) in keys {
        match key.split_once('.') {
            None if key == "*" => return named(schema),
            None => fields.push((key, schema)),
            Some((table, _)) if fields.iter().any(|(known, _)| *known == table) => {}
            Some((table, _)) => {
                let inner = keys.iter().filter_map(|&(key, schema)| {
                    Some((key.strip_prefix(table)?.strip_prefix('.')?, schema))
                });
                fields.push((table, nest(&inner.collect::<Vec<_>>())));
            }
        }
    }
    Schema::Table(fields.leak())
}

/// The schema of a table whose keys the user chooses. Like [`schema_of`], this leaks.
pub(super) fn named(entry: Schema) -> Schema {
    Schema::Named(Box::leak(Box::new(entry)))
}

/// Sets a field that has a default, unless the value was rejected.
pub(super) fn set<T>(field: &mut T, value: Option<T>) {
    if let Some(value) = value {
        *field = value;
    }
}

impl Setting {
    pub(super) fn string(&self) -> Option<String> {
        self.node.string()
    }

    pub(super) fn strings(&self) -> Vec<String> {
        self.node.strings()
    }

    pub(super) fn flag(&self) -> Option<bool> {
        self.node.flag()
    }

    pub(super) fn count(&self) -> Option<usize> {
        self.node.count()
    }

    pub(super) fn number(&self) -> Option<f64> {
        self.node.number()
    }

    pub(super) fn duration(&self) -> Option<Duration> {
        self.node.text().and_then(values::duration)
    }

    /// The last part of the key.
    pub(super) fn name(&self) -> String {
        self.key.last().cloned().unwrap_or_default()
    }

    /// The last part of the key with the text of the value, as an entry for a map.
    pub(super) fn entry(&self) -> Option<(String, String)> {
        Some((self.name(), self.string()?))
    }
}
