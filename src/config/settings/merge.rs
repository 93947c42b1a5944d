//! Merges the settings of all layers into one `Config`.

use std::collections::BTreeMap;

use super::layers::Setting;
use super::{Config, backends, hosts, keys, mcp, prices};
use crate::config::Problem;
use crate::config::problem::suggest;
use crate::engine::patterns::consensus_loop::AUTO_MODE;

use crate::schema::dotted;

/// Builds the config from `settings`. Later settings win, but permission rules and the sandbox's
/// lists add up.
pub(super) fn merge(settings: &[Setting], problems: &mut Vec<Problem>) -> Config {
    let mut config = Config::default();
    for setting in settings {
        keys::apply(&mut config, setting);
        config.origins.insert(dotted(&setting.key), setting.origin.clone());
    }
    config.budget_set = config.origins.contains_key("limits.budget_usd");
    let tables = tables_under("backends", settings);
    config.backends = backends::all(&tables, problems);
    for (model, table) in tables_under("prices", settings) {
        config.prices.extend(
            prices::from_table(model, &table, problems).map(|price| (model.to_owned(), price)),
        );
    }
    for (name, table) in tables_under("mcp", settings) {
        config.mcp.extend(
            mcp::from_table(name, &table, problems).map(|server| (name.to_owned(), server)),
        );
    }

    for (name, table) in tables_under("hosts", settings) {
        config
            .hosts
            .extend(hosts::from_table(name, &table, problems).map(|host| (name.to_owned(), host)));
    }
    config.consensus.read_modes(&tables_under("modes", settings), problems);
    let modes = || config.consensus.modes.keys().map(String::as_str).chain([AUTO_MODE]);
    if let Some(setting) = settings.iter().rfind(|setting| setting.key == ["consensus", "mode"])
        && let Some(name) = setting.node.text().filter(|name| modes().all(|mode| mode != *name))
    {
        problems.push(setting.problem(format!("unknown mode `{name}`"), suggest(name, modes())));
    }

    let chosen = settings.iter().rfind(|setting| setting.key == ["backend"]);
    if let Some((setting, name)) = chosen.and_then(|setting| Some((setting, setting.node.text()?)))
    {
        // A file that couldn't be parsed may well define it.
        let unparsed = settings.iter().any(|setting| setting.key.is_empty());
        if config.backends.contains_key(name) {
            config.backend = Some(name.to_owned());
        } else if !tables.contains_key(name) && !unparsed {
            let hint = suggest(name, config.backends.keys().map(String::as_str));
            problems.push(setting.problem(format!("unknown backend `{name}`"), hint));
        }
    }
    config
}

/// The settings of one `[backends.NAME]` or `[prices.NAME]`, from all layers, the weakest first.
pub(super) type Table<'a> = Vec<&'a Setting>;

fn tables_under<'a>(heading: &str, settings: &'a [Setting]) -> BTreeMap<&'a str, Table<'a>> {
    let mut tables = BTreeMap::<_, Table>::new();
    for setting in settings {
        if let [first, name, _, ..] = &setting.key[..]
            && first == heading
        {
            tables.entry(name.as_str()).or_default().push(setting);
        }
    }
    tables
}

/// The setting of `key` in a table that has the highest precedence.
pub(super) fn last<'a>(table: &[&'a Setting], key: &str) -> Option<&'a Setting> {
    table.iter().rfind(|setting| setting.key[2] == key).copied()
}
