//! The table of toolchains in `tools.toml`, and which of its entries fit a project.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use super::files::{Fact, ProjectFiles};
use super::python;

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    toml::from_str(include_str!("tools.toml")).expect("a test checks that tools.toml is valid")
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    facts: BTreeMap<String, Fact>,
    language: Vec<Language>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Language {
    /// The extensions of its source files.
    sources: Vec<String>,
    #[serde(default)]
    is_fallback: bool,
    #[serde(default)]
    check: Vec<ConditionalCommand>,
    tool: Vec<Tool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Tool {
    name: String,
    when: Vec<Vec<String>>,
    #[serde(default)]
    runner: String,
    #[serde(default)]
    setup: Vec<ConditionalCommand>,
    #[serde(default)]
    check: Vec<ConditionalCommand>,
    #[serde(default)]
    cache: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ConditionalCommand {
    #[serde(default)]
    when: Vec<String>,
    run: String,
}

/// One tool's commands for a project.
#[derive(Clone)]
pub struct Recipe {
    pub tool: &'static str,
    /// The position of its language in the table.
    pub language: usize,
    pub setup: Option<String>,
    pub check: Option<String>,
    pub cache: &'static [String],
}

/// The tools that fit a project.
#[derive(Default)]
pub struct Recipes {
    /// The alternatives for each language that the project uses.
    pub by_language: Vec<Vec<Recipe>>,
    /// The recipes of the tools, such as Make, that can wrap any language.
    pub fallbacks: Vec<Recipe>,
}

pub fn recipes(files: &ProjectFiles) -> Recipes {
    let holds = |when: &[String]| {
        when.iter().all(|condition| {
            let name = condition.trim_start_matches('!');
            TABLE.facts.get(name).is_some_and(|fact| files.satisfies(fact)) == (name == condition)
        })
    };
    let mut found = Recipes::default();
    for (position, language) in TABLE.language.iter().enumerate() {
        let tools = language.tool.iter().filter(|tool| tool.when.iter().any(|when| holds(when)));
        let recipe = |tool: &'static Tool| {
            let first = |own: &[ConditionalCommand], shared: &[ConditionalCommand]| {
                let command = own.iter().chain(shared).find(|command| holds(&command.when))?;
                Some(python::fill(&command.run.replace("{runner}", &tool.runner), files))
            };
            Recipe {
                tool: &tool.name,
                language: position,
                setup: first(&tool.setup, &[]),
                check: first(&tool.check, &language.check),
                cache: &tool.cache,
            }
        };
        let recipes: Vec<_> = tools.map(recipe).collect();
        if recipes.is_empty() {
            continue;
        }
        if language.is_fallback {
            found.fallbacks.extend(recipes.into_iter().filter(|recipe| recipe.check.is_some()));
        } else {
            found.by_language.push(recipes);
        }
    }
    found
}

/// The position in the table of the language whose source files have this extension.
pub fn language_of(extension: &str) -> Option<usize> {
    TABLE
        .language
        .iter()
        .position(|language| language.sources.iter().any(|known| known == extension))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_condition_names_a_valid_fact() {
        for (name, fact) in &TABLE.facts {
            assert!(fact.matcher().is_some(), "{name} has a bad glob or regular expression");
        }
        for language in &TABLE.language {
            let own = language.tool.iter().flat_map(|tool| tool.setup.iter().chain(&tool.check));
            let commands = own.chain(&language.check).map(|command| &command.when);
            let tools = language.tool.iter().flat_map(|tool| &tool.when);
            for condition in commands.chain(tools).flatten() {
                assert!(TABLE.facts.contains_key(condition.trim_start_matches('!')), "{condition}");
            }
        }
    }
}
