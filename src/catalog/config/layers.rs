//! Reads the config files as lists of settings, and folds those into one `Config`.

use std::collections::BTreeMap;
use std::path::Path;

use super::{
    AUTO_MODE, Config, Layer, McpServer, Origin, Price, Untrusted, backends, schema, trust,
};
use crate::catalog::problem::suggest;
use crate::catalog::shape::{self, Node, Value};
use crate::catalog::source::Source;
use crate::catalog::{Places, Problem};

/// One key of one file.
#[derive(Clone, Debug)]
pub(super) struct Setting {
    pub key: Vec<String>,
    pub node: Node,
    pub origin: Origin,
}

impl Setting {
    pub fn path(&self) -> Vec<&str> {
        self.key.iter().map(String::as_str).collect()
    }

    pub fn problem(&self, cause: impl Into<String>, hint: impl Into<String>) -> Problem {
        Problem::new(&self.origin.file, cause, hint).at(self.origin.line)
    }
}

/// The config in force, and what was left out of it for want of trust.
pub fn load(
    places: &Places,
    files: &Places,
    flag: Option<&Path>,
    problems: &mut Vec<Problem>,
) -> (Config, Option<Untrusted>) {
    let flag_file = flag.map(Path::to_owned);
    let is_flag = |path: &Path| flag.is_some_and(|flag| is_same(flag, path));
    let mut layer = |source: Result<Option<Source>, Problem>, layer| match source {
        Ok(source) => {
            source.map(|source| read(&source, layer, places, problems)).unwrap_or_default()
        }
        Err(problem) => {
            problems.push(problem);
            File::default()
        }
    };
    let usual = |path: &Path| if is_flag(path) { Ok(None) } else { Source::read_if_present(path) };
    let user = layer(usual(&places.user_config()), Layer::User);
    let project = layer(usual(&files.project_config()), Layer::Project).general;
    let flag = layer(flag.map(Source::read).transpose(), Layer::Flag);

    let stack = |project: &[Setting]| {
        [&user.general, project, &user.here, &flag.general, &flag.here].concat()
    };
    // Untrusted settings are checked too, so that no one is asked to trust a file that won't load.
    let whole = fold(&stack(&project), problems);
    let users_limits = fold(&user.general, &mut Vec::new()).limits;
    let (gated, harmless): (Vec<_>, Vec<_>) =
        project.into_iter().partition(|setting| trust::is_needed(setting, &users_limits));
    let (config, untrusted) =
        match Untrusted::among(gated, trust::of_teams_and_agents(files), places) {
            Some(untrusted) if untrusted.holds_config() => {
                (fold(&stack(&harmless), &mut Vec::new()), Some(untrusted))
            }
            untrusted => (whole, untrusted),
        };
    (Config { flag_file, ..config }, untrusted)
}

/// What is wrong with `source` as the user's config, with no other layer.
pub(super) fn check_alone(source: &Source, places: &Places) -> Vec<Problem> {
    let mut problems = Vec::new();
    let file = read(source, Layer::User, places, &mut problems);
    fold(&file.general, &mut problems);
    problems
}

fn is_same(a: &Path, b: &Path) -> bool {
    a.canonicalize().is_ok_and(|a| b.canonicalize().is_ok_and(|b| a == b))
}

#[derive(Default)]
struct File {
    general: Vec<Setting>,
    /// From the `[projects]` table of this project.
    here: Vec<Setting>,
}

fn read(source: &Source, layer: Layer, places: &Places, problems: &mut Vec<Problem>) -> File {
    let mut leaves = Vec::new();
    flatten(Vec::new(), shape::read(source, &schema::CONFIG, problems), &mut leaves);
    let mut file = File::default();
    for (key, node) in leaves {
        let origin = Origin { layer, file: source.path.clone(), line: node.line };
        let setting = Setting { key, node, origin };
        match setting.path()[..] {
            ["projects", ..] if layer == Layer::Project => problems.push(setting.problem(
                "a project's config can't have a [projects] table",
                format!("move it to {}", places.user_config().display()),
            )),
            ["projects", folder, ..] if !Path::new(folder).is_absolute() => {
                problems.push(setting.problem(
                    format!("`{folder}` is not an absolute path"),
                    "name the project from / down, with no ~",
                ))
            }
            ["projects", folder, ..] if is_same(Path::new(folder), &places.project) => {
                file.here.push(Setting { key: setting.key[2..].to_vec(), ..setting });
            }
            ["projects", ..] => {}
            _ => file.general.push(setting),
        }
    }
    file
}

fn flatten(key: Vec<String>, node: Node, leaves: &mut Vec<(Vec<String>, Node)>) {
    match node.value {
        Value::Table(table) => {
            for (name, inner) in table {
                flatten([&key[..], &[name]].concat(), inner, leaves);
            }
        }
        _ => leaves.push((key, node)),
    }
}

/// Later settings win, but permission rules and the sandbox's paths add up.
fn fold(settings: &[Setting], problems: &mut Vec<Problem>) -> Config {
    let mut config = Config::default();
    for setting in settings {
        apply(&mut config, setting);
        config.origins.insert(shape::dotted(&setting.key), setting.origin.clone());
    }
    config.budget_set = config.origins.contains_key("limits.budget_usd");
    let tables = tables_under("backends", settings);
    config.backends = backends::all(&tables, problems);
    for (model, table) in tables_under("prices", settings) {
        config.prices.extend(price(model, &table, problems).map(|price| (model.to_owned(), price)));
    }
    for (name, table) in tables_under("mcp", settings) {
        config.mcp.extend(server(name, &table, problems).map(|server| (name.to_owned(), server)));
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
        ["permissions", "allow"] => permissions.allow.extend(node.strings()),
        ["permissions", "deny"] => permissions.deny.extend(node.strings()),
        ["workspace", "check"] => workspace.check = node.string(),
        ["workspace", "setup"] => workspace.setup = node.string(),
        ["workspace", "teardown"] => workspace.teardown = node.string(),
        ["workspace", "timeout"] => *command_timeout = time(),
        ["workspace", "copy"] => workspace.copy = node.strings(),
        ["redis", "url"] => *redis_url = node.string(),
        ["sandbox", "enabled"] => sandbox.enabled = node.flag().unwrap_or(sandbox.enabled),
        ["sandbox", "write"] => sandbox.write.extend(node.strings()),
        ["sandbox", "read"] => sandbox.read.extend(node.strings()),
        ["sandbox", "hide"] => sandbox.hide.extend(node.strings()),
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

fn server(name: &str, table: &Table, problems: &mut Vec<Problem>) -> Option<McpServer> {
    let given = last(table, "command");
    let command = given.map(|setting| setting.node.strings()).unwrap_or_default();
    // The name becomes part of its tools' names, as in `mcp__docs__search`.
    let is_plain = name.split('_').all(|part| {
        !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
    });
    if !is_plain {
        let hint = "use letters, digits and `-`, with single `_` between them";
        problems
            .push(table.first()?.problem(format!("an MCP server can't be called `{name}`"), hint));
    } else if command.is_empty() && !given.is_some_and(|setting| setting.node.is_bad()) {
        let hint = r#"add the program and its arguments: command = ["my-server", "--stdio"]"#;
        problems.push(
            table.first()?.problem(format!("the MCP server `{name}` has no `command`"), hint),
        );
    }
    let env = table.iter().filter(|setting| setting.key[2] == "env");
    let env = env.filter_map(|setting| Some((setting.key.get(3)?.clone(), setting.node.string()?)));
    Some(McpServer { command, env: env.collect() })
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
