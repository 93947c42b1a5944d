//! Checks a TOML file against its schema, and keeps the line of every value.
//!
//! We don't use serde, because it stops at the first problem. A value may be a secret, so messages
//! quote one only where it has to be a fixed word or follow another module's syntax.

use std::collections::BTreeMap;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::Problem;
use super::problem::suggest;
use super::source::Source;
use crate::schema::{Node, Schema, Value, dotted, exact, is_invisible};

/// Reads `source`, adding what is wrong with it to `problems` in the order of its lines.
pub(super) fn read(source: &Source, schema: &Schema, problems: &mut Vec<Problem>) -> Node {
    let line_ends = source.text.match_indices('\n').map(|(at, _)| at).collect();
    let mut reader = Reader { source, line_ends, path: Vec::new(), problems: Vec::new() };
    let parsed = match source.encoding_problem() {
        Some(problem) => Err(problem),
        None => DeTable::parse(&source.text).map_err(|error| reader.syntax(&error)),
    };
    let value = match parsed {
        Ok(table) => reader.value(schema, &DeValue::Table(table.into_inner()), 1),
        Err(problem) => reader.bad(problem),
    };
    reader.problems.sort_by_key(|problem| problem.line);
    problems.append(&mut reader.problems);
    Node { line: 1, value }
}

struct Reader<'a> {
    source: &'a Source,
    line_ends: Vec<usize>,
    path: Vec<String>,
    problems: Vec<Problem>,
}

impl Reader<'_> {
    fn line(&self, offset: usize) -> usize {
        self.line_ends.partition_point(|&end| end < offset) + 1
    }

    fn bad(&mut self, problem: Problem) -> Value {
        self.problems.push(problem);
        Value::Bad
    }

    fn syntax(&self, error: &toml::de::Error) -> Problem {
        let line = self.line(error.span().map_or(0, |span| span.start));
        let written = self.source.text.lines().nth(line - 1).unwrap_or_default();
        let hint = if written.contains(['“', '”', '‘', '’']) {
            "replace the curly quotes with straight ones"
        } else if written.contains(is_invisible) {
            "retype the line: it holds an invisible character, such as a no-break space"
        } else if written.starts_with("```") {
            "remove the Markdown fence"
        } else if error.message().contains("duplicate") {
            "keep only one of the two"
        } else if written.contains('\\') {
            "put text that holds a backslash in 'single quotes'"
        } else {
            "write `key = \"text\"`, `key = 1`, `key = [\"a\", \"b\"]` or `[table]`; a comment starts with #"
        };
        self.source.problem(line, format!("this is not valid TOML: {}", error.message()), hint)
    }

    fn node(&mut self, schema: &Schema, found: &Spanned<DeValue>) -> Node {
        let line = self.line(found.span().start);
        Node { line, value: self.value(schema, found.get_ref(), line) }
    }

    fn value(&mut self, schema: &Schema, found: &DeValue, line: usize) -> Value {
        let value = match (schema, found) {
            (Schema::Text(check), DeValue::String(text)) => {
                check(text).map(|()| Value::Text(text.to_string()))
            }
            (Schema::Word(words), DeValue::String(word)) if !words.contains(&word.as_ref()) => {
                let cause = format!("`{}` can't be `{word}`", dotted(&self.path));
                return self.bad(self.source.problem(
                    line,
                    cause,
                    suggest(word, words.iter().copied()),
                ));
            }
            (Schema::Word(_), DeValue::String(word)) => Ok(Value::Text(word.to_string())),
            (Schema::Parsed(parse), DeValue::String(text)) => match parse(text) {
                Ok(()) => exact(text).map(|()| Value::Text(text.to_string())),
                Err(reason) => return self.bad_value(line, reason),
            },
            (Schema::Text(_) | Schema::Word(_) | Schema::Parsed(_), _) => Err("text in quotes"),
            (Schema::Flag, _) => {
                found.as_bool().map(Value::Flag).ok_or("true or false, without quotes")
            }
            (Schema::Count(least), _) => whole_number(found)
                .filter(|count| count >= least)
                .map(Value::Count)
                .ok_or(match least {
                    0 => "a whole number from 0 to 4294967295, without quotes",
                    _ => "a whole number from 1 to 4294967295, without quotes",
                }),
            (Schema::Port, _) => whole_number(found)
                .filter(|port| (1..=u16::MAX.into()).contains(port))
                .map(Value::Count)
                .ok_or("a port from 1 to 65535, without quotes"),
            (Schema::Dollars, _) => number(found)
                .map(Value::Number)
                .ok_or("a number of dollars, 0 or more, such as 2.5"),
            (Schema::Fraction, _) => number(found)
                .filter(|share| *share > 0.0 && *share <= 1.0)
                .map(Value::Number)
                .ok_or("a number above 0 and at most 1, such as 0.9"),
            (Schema::OrTable(_, schema), DeValue::Table(_)) | (Schema::OrTable(schema, _), _) => {
                return self.value(schema, found, line);
            }
            (Schema::List(item) | Schema::OneOrMore(item), DeValue::Array(items)) => {
                Ok(Value::List(items.iter().map(|found| self.node(item, found)).collect()))
            }
            (Schema::OneOrMore(item), _) => {
                Ok(Value::List(vec![Node { line, value: self.value(item, found, line) }]))
            }
            (Schema::List(Schema::Table(_)), _) => {
                Err("a list of tables, each under a heading in [[double brackets]]")
            }
            (Schema::List(_), _) => Err("a list, such as [\"a\", \"b\"]"),
            (_, DeValue::Table(table)) => Ok(self.table(schema, table)),
            (Schema::Table(_) | Schema::Foreign(_) | Schema::Named(_), _) => {
                Err("a table, under a [heading]")
            }
        };
        value.unwrap_or_else(|wanted| self.bad_value(line, format!("it must be {wanted}")))
    }

    fn bad_value(&mut self, line: usize, hint: String) -> Value {
        self.bad(self.source.problem(line, format!("bad value for `{}`", dotted(&self.path)), hint))
    }

    fn table(&mut self, schema: &Schema, table: &DeTable) -> Value {
        let mut nodes = BTreeMap::new();
        for (key, found) in table {
            let name = key.get_ref().as_ref();
            self.path.push(name.to_owned());
            match field(schema, name) {
                Some(schema) => {
                    nodes.insert(name.to_owned(), self.node(schema, found));
                }
                None => self.unknown(schema, name, self.line(key.span().start)),
            }
            self.path.pop();
        }
        Value::Table(nodes)
    }

    fn unknown(&mut self, table: &Schema, name: &str, line: usize) {
        let (Schema::Table(fields) | Schema::Foreign(fields)) = table else { return };
        let known_keys = || fields.iter().map(|(key, _)| *key);
        let misspelt =
            || known_keys().any(|key| strsim::osa_distance(key, &name.to_lowercase()) <= 1);
        if matches!(table, Schema::Foreign(_)) && !misspelt() {
            return;
        }
        let hint = match fields
            .iter()
            .find(|(_, inner)| matches!(inner, Schema::Table(_)) && field(inner, name).is_some())
        {
            Some((heading, _)) => format!("it belongs under [{heading}]"),
            None if name == "backend" && self.path.len() > 1 => {
                "move it above the first [heading]".to_owned()
            }
            None if name.starts_with(|c: char| c.is_ascii_digit()) => {
                "put a name that holds a dot in quotes".to_owned()
            }
            None => suggest(name, known_keys()),
        };
        self.problems.push(self.source.problem(
            line,
            format!("unknown key `{}`", dotted(&self.path)),
            hint,
        ));
    }
}

fn field(table: &Schema, name: &str) -> Option<&'static Schema> {
    match table {
        Schema::Table(fields) | Schema::Foreign(fields) => {
            fields.iter().find(|(key, _)| *key == name).map(|(_, schema)| schema)
        }
        Schema::Named(schema) => Some(schema),
        Schema::Text(_)
        | Schema::Word(_)
        | Schema::Parsed(_)
        | Schema::Flag
        | Schema::Count(_)
        | Schema::Port
        | Schema::Dollars
        | Schema::Fraction
        | Schema::List(_)
        | Schema::OneOrMore(_)
        | Schema::OrTable(..) => None,
    }
}

fn whole_number(found: &DeValue) -> Option<u32> {
    found.as_integer().and_then(|number| u32::from_str_radix(number.as_str(), number.radix()).ok())
}

fn number(found: &DeValue) -> Option<f64> {
    let number = match found.as_float() {
        Some(number) => number.as_str().parse().ok()?,
        None => f64::from(whole_number(found)?),
    };
    (number.is_finite() && number >= 0.0).then_some(number)
}
