//! Folds a stack of settings into one `Config`.

use std::collections::BTreeMap;

use super::layers::Setting;
use super::{Config, backends, mcp, schema};
use crate::config::Problem;
use crate::config::problem::suggest;
use crate::engine::patterns::consensus_loop::AUTO_MODE;
use crate::models::Price;
use crate::permissions::Effect;
use crate::schema::dotted;

/// Later settings win, but permission rules and the sandbox's lists add up.
pub(super) fn fold(settings: &[Setting], problems: &mut Vec<Problem>) -> Config {
    let mut config = Config::default();
    for setting in settings {
        apply(&mut config, setting);
        config.origins.insert(dotted(&setting.key), setting.origin.clone());
    }
    config.budget_set = config.origins.contains_key("limits.budget_usd");
    let tables = tables_under("backends", settings);
    config.backends = backends::all(&tables, problems);
    for (model, table) in tables_under("prices", settings) {
        config.prices.extend(price(model, &table, problems).map(|price| (model.to_owned(), price)));
    }
    for (name, table) in tables_under("mcp", settings) {
        config.mcp.extend(
            mcp::from_table(name, &table, problems).map(|server| (name.to_owned(), server)),
        );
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

fn apply(config: &mut Config, setting: &Setting) {
    let Config {
        limits,
        permissions,
        workspace,
        sandbox,
        command_timeout,
        check_retries,
        consensus,
        redis_url,
        hooks,
        ui,
        ..
    } = config;
    let node = &setting.node;
    let time = || node.text().and_then(schema::duration);
    match setting.path()[..] {
        ["limits", "depth"] => limits.depth = node.count().unwrap_or(limits.depth),
        ["limits", "steps"] => limits.steps = node.count().unwrap_or(limits.steps),
        ["limits", "parallel"] => limits.parallel = node.count().unwrap_or(limits.parallel),
        ["limits", "turns"] => limits.turns = node.count().unwrap_or(limits.turns),
        ["limits", "budget_usd"] => limits.budget_usd = node.number().unwrap_or(limits.budget_usd),
        ["limits", "tokens"] => limits.tokens = node.count(),
        ["limits", "time"] => limits.time = time(),
        ["limits", whose, key] => {
            let allowance = if whose == "job" { &mut limits.job } else { &mut limits.step };
            match key {
                "budget_usd" => allowance.budget_usd = node.number(),
                "tokens" => allowance.tokens = node.count(),
                "steps" => allowance.steps = node.count(),
                _ => allowance.time = time(),
            }
        }
        ["limits", "permission_wait"] => {
            limits.permission_wait = time().unwrap_or(limits.permission_wait)
        }
        ["breaker", "failures"] => {
            limits.breaker.failures = node.count().unwrap_or(limits.breaker.failures)
        }
        ["breaker", "window"] => limits.breaker.window = time().unwrap_or(limits.breaker.window),
        ["breaker", "cooldown"] => {
            limits.breaker.cooldown = time().unwrap_or(limits.breaker.cooldown)
        }
        ["permissions", "allow"] => permissions.add(Effect::Allow, node.strings()),
        ["permissions", "ask"] => permissions.add(Effect::Ask, node.strings()),
        ["permissions", "deny"] => permissions.add(Effect::Deny, node.strings()),
        ["workspace", "check"] => workspace.check = node.string(),
        ["workspace", "setup"] => workspace.setup = node.string(),
        ["workspace", "teardown"] => workspace.teardown = node.string(),
        ["workspace", "timeout"] => *command_timeout = time(),
        ["workspace", "check_retries"] => *check_retries = node.count(),
        ["workspace", "cache"] => workspace.cache = node.strings(),
        ["workspace", "ignore"] => workspace.ignore = node.strings(),
        ["workspace", "copy"] => workspace.copy = node.strings(),
        ["redis", "url"] => *redis_url = node.string(),
        ["sandbox", "enabled"] => sandbox.enabled = node.flag().unwrap_or(sandbox.enabled),
        ["sandbox", "auto_allow"] => sandbox.auto_allow = node.flag().unwrap_or(sandbox.auto_allow),
        ["sandbox", "write"] => sandbox.write.extend(node.strings()),
        ["sandbox", "read"] => sandbox.read.extend(node.strings()),
        ["sandbox", "hide"] => sandbox.hide.extend(node.strings()),
        ["sandbox", "hosts"] => sandbox.hosts.extend(node.strings()),
        ["sandbox", "ports"] => {
            let ports = node.items().iter().filter_map(|port| u16::try_from(port.count()?).ok());
            sandbox.ports.extend(ports);
        }
        ["sandbox", "env"] => sandbox.env.extend(node.strings()),
        ["consensus", "mode"] => consensus.mode = node.string(),
        ["consensus", "rater"] => consensus.rater = node.string(),
        ["consensus", "weigher"] => consensus.weigher = node.string(),
        ["hooks", "timeout"] => hooks.timeout = time().unwrap_or(hooks.timeout),
        ["hooks", hook] => hooks.commands.extend(node.string().map(|line| (hook.to_owned(), line))),
        ["ui", "theme"] => ui.theme = node.string(),
        ["ui", "mouse"] => ui.mouse = node.flag().unwrap_or(ui.mouse),
        ["ui", "ascii"] => ui.ascii = node.flag(),
        ["ui", "color"] => ui.color = node.flag(),
        ["ui", "bell"] => ui.bell = node.flag().unwrap_or(ui.bell),
        ["ui", "notify"] => ui.notify = node.flag().unwrap_or(ui.notify),
        ["ui", "keys", action] => drop(ui.keys.insert(action.to_owned(), node.strings())),
        _ => {}
    }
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

pub(super) fn last<'a>(table: &[&'a Setting], key: &str) -> Option<&'a Setting> {
    table.iter().rfind(|setting| setting.key[2] == key).copied()
}

fn price(model: &str, table: &Table, problems: &mut Vec<Problem>) -> Option<Price> {
    for key in ["input", "output"].into_iter().filter(|key| last(table, key).is_none()) {
        let hint = "give both `input` and `output`, in US dollars a million tokens";
        problems
            .push(table.first()?.problem(format!("the price of `{model}` has no `{key}`"), hint));
    }
    let dollars = |key| last(table, key)?.node.number();
    Some(Price {
        input: dollars("input")?,
        output: dollars("output")?,
        cache_read: dollars("cache_read"),
        cache_write: dollars("cache_write"),
    })
}
