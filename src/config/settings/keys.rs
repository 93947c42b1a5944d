//! Declares every key of a config file: its schema, whether it needs trust, and its effect.
//!
//! To add a setting, add its field to [`Config`] and one declaration here. The keys inside
//! `[backends.NAME]`, `[prices.NAME]`, `[mcp.NAME]`, `[hosts.NAME]` and `[modes.NAME]` are declared
//! in the modules of those names, and all of them need trust.
//!
//! The record of what the user has trusted is a hash of the settings that need trust. To change
//! whether an existing key needs it therefore makes users trust their projects again.

use std::sync::LazyLock;

use super::declaration::NeedsTrust::{self, Always, If, Never};
use super::declaration::{Declaration, named, schema_of, set};
use super::layers::Setting;
use super::values::{GLOBS, PATHS, TIME, host, passed_variable, redis_address, rule};
use super::{Config, backends, hosts, mcp, modes, prices};
use crate::engine::{Limits, UNPRICED_TOKENS_PER_DOLLAR};
use crate::permissions::Effect;
use crate::schema::Schema::{self, Count, Dollars, Flag, OneOrMore, Parsed, Port, Table, Text};
use crate::schema::{ANY_TEXT, TEXT};

/// The tables that the user's config can also set for one project, under `[projects."PATH"]`.
const PER_PROJECT_TABLES: [&str; 3] = ["permissions", "workspace", "sandbox"];

const UNLESS_EMPTY: NeedsTrust = If(|setting, _| !setting.node.items().is_empty());

struct ConfigKey {
    declaration: Declaration<Config>,
    needs_trust: NeedsTrust,
}

static KEYS: LazyLock<Vec<ConfigKey>> = LazyLock::new(|| {
    Vec::from([
        // The next five are read by `merge`, because each depends on several settings.
        declare("backend", TEXT, Always, |_, _| {}),
        declare("backends", named(schema_of(&*backends::KEYS)), Always, |_, _| {}),
        declare("prices", named(schema_of(prices::KEYS)), Always, |_, _| {}),
        declare("mcp", named(schema_of(mcp::KEYS)), Always, |_, _| {}),
        declare("hosts", named(schema_of(hosts::KEYS)), Always, |_, _| {}),
        declare(
            "limits.depth",
            Count(0),
            If(|setting, user| exceeds(setting.count(), Some(user.depth))),
            |config, setting| {
                set(&mut config.limits.depth, setting.count());
            },
        ),
        declare(
            "limits.steps",
            Count(1),
            If(|setting, user| exceeds(setting.count(), user.of_run().steps)),
            |config, setting| {
                set(&mut config.limits.steps, setting.count());
            },
        ),
        declare(
            "limits.parallel",
            Count(1),
            If(|setting, user| exceeds(setting.count(), Some(user.parallel))),
            |config, setting| {
                set(&mut config.limits.parallel, setting.count());
            },
        ),
        // A project's own config can't set this at all, which `layers` checks.
        declare("limits.runs", Count(1), Always, |config, setting| {
            config.limits.runs = setting.count();
        }),
        declare(
            "limits.turns",
            Count(1),
            If(|setting, user| exceeds(setting.count(), Some(user.turns))),
            |config, setting| {
                set(&mut config.limits.turns, setting.count());
            },
        ),
        declare(
            "limits.budget_usd",
            Dollars,
            If(|setting, user| exceeds(setting.number(), user.of_run().budget_usd)),
            |config, setting| {
                set(&mut config.limits.budget_usd, setting.number());
            },
        ),
        declare(
            "limits.permission_wait",
            TIME,
            If(|setting, user| exceeds(setting.duration(), Some(user.permission_wait))),
            |config, setting| {
                set(&mut config.limits.permission_wait, setting.duration());
            },
        ),
        declare(
            "limits.tokens",
            Count(1),
            If(|setting, user| exceeds(setting.count(), Some(token_limit(user)))),
            |config, setting| {
                config.limits.tokens = setting.count();
            },
        ),
        declare(
            "limits.time",
            TIME,
            If(|setting, user| exceeds(setting.duration(), user.of_run().time)),
            |config, setting| {
                config.limits.time = setting.duration();
            },
        ),
        declare(
            "limits.job.budget_usd",
            Dollars,
            If(|setting, user| exceeds(setting.number(), user.job.budget_usd)),
            |config, setting| {
                config.limits.job.budget_usd = setting.number();
            },
        ),
        declare(
            "limits.job.tokens",
            Count(1),
            If(|setting, user| exceeds(setting.count(), user.job.tokens)),
            |config, setting| {
                config.limits.job.tokens = setting.count();
            },
        ),
        declare(
            "limits.job.steps",
            Count(1),
            If(|setting, user| exceeds(setting.count(), user.job.steps)),
            |config, setting| {
                config.limits.job.steps = setting.count();
            },
        ),
        declare(
            "limits.job.time",
            TIME,
            If(|setting, user| exceeds(setting.duration(), user.job.time)),
            |config, setting| {
                config.limits.job.time = setting.duration();
            },
        ),
        declare(
            "limits.step.budget_usd",
            Dollars,
            If(|setting, user| exceeds(setting.number(), user.step.budget_usd)),
            |config, setting| {
                config.limits.step.budget_usd = setting.number();
            },
        ),
        declare(
            "limits.step.tokens",
            Count(1),
            If(|setting, user| exceeds(setting.count(), user.step.tokens)),
            |config, setting| {
                config.limits.step.tokens = setting.count();
            },
        ),
        declare(
            "limits.step.time",
            TIME,
            If(|setting, user| exceeds(setting.duration(), user.step.time)),
            |config, setting| {
                config.limits.step.time = setting.duration();
            },
        ),
        declare("breaker.failures", Count(1), Always, |config, setting| {
            set(&mut config.limits.breaker.failures, setting.count());
        }),
        declare("breaker.window", TIME, Always, |config, setting| {
            set(&mut config.limits.breaker.window, setting.duration());
        }),
        declare("breaker.cooldown", TIME, Always, |config, setting| {
            set(&mut config.limits.breaker.cooldown, setting.duration());
        }),
        declare(
            "permissions.allow",
            OneOrMore(&Parsed(|text| rule(text, Effect::Allow))),
            UNLESS_EMPTY,
            |config, setting| {
                config.permissions.add(Effect::Allow, setting.strings());
            },
        ),
        declare(
            "permissions.ask",
            OneOrMore(&Parsed(|text| rule(text, Effect::Ask))),
            Never,
            |config, setting| {
                config.permissions.add(Effect::Ask, setting.strings());
            },
        ),
        declare(
            "permissions.deny",
            OneOrMore(&Parsed(|text| rule(text, Effect::Deny))),
            Never,
            |config, setting| {
                config.permissions.add(Effect::Deny, setting.strings());
            },
        ),
        declare("workspace.check", TEXT, Always, |config, setting| {
            config.workspace.check = setting.string();
        }),
        declare("workspace.check_retries", Count(0), Always, |config, setting| {
            config.check_retries = setting.count();
        }),
        declare("workspace.run", TEXT, Always, |config, setting| {
            config.dev_server = setting.string();
        }),
        declare("workspace.setup", TEXT, Always, |config, setting| {
            config.workspace.setup = setting.string();
        }),
        declare("workspace.teardown", TEXT, Always, |config, setting| {
            config.workspace.teardown = setting.string();
        }),
        declare("workspace.timeout", TIME, Always, |config, setting| {
            config.command_timeout = setting.duration();
        }),
        declare("workspace.copy", GLOBS, UNLESS_EMPTY, |config, setting| {
            config.workspace.copy = setting.strings();
        }),
        declare("workspace.cache", GLOBS, Always, |config, setting| {
            config.workspace.cache = setting.strings();
        }),
        declare("workspace.ignore", GLOBS, Always, |config, setting| {
            config.workspace.ignore = setting.strings();
        }),
        declare(
            "sandbox.enabled",
            Flag,
            If(|setting, _| setting.flag() == Some(false)),
            |config, setting| {
                set(&mut config.sandbox.enabled, setting.flag());
            },
        ),
        declare(
            "sandbox.auto_allow",
            Flag,
            If(|setting, _| setting.flag() == Some(true)),
            |config, setting| {
                set(&mut config.sandbox.auto_allow, setting.flag());
            },
        ),
        declare("sandbox.write", PATHS, Always, |config, setting| {
            config.sandbox.write.extend(setting.strings());
        }),
        declare("sandbox.read", PATHS, Always, |config, setting| {
            config.sandbox.read.extend(setting.strings());
        }),
        declare("sandbox.hide", PATHS, Never, |config, setting| {
            config.sandbox.hide.extend(setting.strings());
        }),
        declare("sandbox.hosts", OneOrMore(&Text(host)), Always, |config, setting| {
            config.sandbox.hosts.extend(setting.strings());
        }),
        declare("sandbox.ports", OneOrMore(&Port), Always, |config, setting| {
            let ports = setting.node.items().iter();
            config.sandbox.ports.extend(ports.filter_map(|port| u16::try_from(port.count()?).ok()));
        }),
        declare("sandbox.env", OneOrMore(&Text(passed_variable)), Always, |config, setting| {
            config.sandbox.env.extend(setting.strings());
        }),
        declare("consensus.mode", TEXT, Always, |config, setting| {
            config.consensus.mode = setting.string();
        }),
        declare("consensus.rater", TEXT, Always, |config, setting| {
            config.consensus.rater = setting.string();
        }),
        declare("consensus.weigher", TEXT, Always, |config, setting| {
            config.consensus.weigher = setting.string();
        }),
        // This table is also read by `merge`.
        declare("modes", named(schema_of(modes::KEYS)), Always, |_, _| {}),
        declare("hooks.on_ask", TEXT, Always, |config, setting| {
            config.hooks.commands.extend(setting.entry());
        }),
        declare("hooks.on_escalation", TEXT, Always, |config, setting| {
            config.hooks.commands.extend(setting.entry());
        }),
        declare("hooks.on_end", TEXT, Always, |config, setting| {
            config.hooks.commands.extend(setting.entry());
        }),
        declare("hooks.timeout", TIME, Always, |config, setting| {
            set(&mut config.hooks.timeout, setting.duration());
        }),
        declare("redis.url", Text(redis_address), Always, |config, setting| {
            config.redis_url = setting.string();
        }),
        declare("ui.theme", TEXT, Never, |config, setting| {
            config.ui.theme = setting.string();
        }),
        declare("ui.mouse", Flag, Never, |config, setting| {
            set(&mut config.ui.mouse, setting.flag());
        }),
        declare("ui.ascii", Flag, Never, |config, setting| {
            config.ui.ascii = setting.flag();
        }),
        declare("ui.color", Flag, Never, |config, setting| {
            config.ui.color = setting.flag();
        }),
        declare("ui.bell", Flag, Never, |config, setting| {
            set(&mut config.ui.bell, setting.flag());
        }),
        declare("ui.notify", Flag, Never, |config, setting| {
            set(&mut config.ui.notify, setting.flag());
        }),
        // A rebound key could make the operator allow something by mistake.
        declare("ui.keys.*", OneOrMore(&ANY_TEXT), Always, |config, setting| {
            config.ui.keys.insert(setting.name(), setting.strings());
        }),
    ])
});

/// The schema of a whole config file.
pub(super) static SCHEMA: LazyLock<Schema> = LazyLock::new(|| {
    let Table(general) = schema_of(KEYS.iter().map(|key| &key.declaration)) else {
        unreachable!("every declared key begins with a fixed name");
    };
    let per_project = general.iter().filter(|(name, _)| PER_PROJECT_TABLES.contains(name));
    let per_project = Table(per_project.copied().collect::<Vec<_>>().leak());
    Table([general, &[("projects", named(per_project))]].concat().leak())
});

/// Applies a setting to `config`, unless it is inside a named table such as `[backends.NAME]`.
pub(super) fn apply(config: &mut Config, setting: &Setting) {
    if let Some(key) = find(setting) {
        key.declaration.apply(config, setting);
    }
}

/// Whether a setting of a project's config has to be trusted, given the user's own limits.
pub(super) fn needs_trust(setting: &Setting, user: &Limits) -> bool {
    match find(setting).map_or(Always, |key| key.needs_trust) {
        Always => !setting.node.is_bad(),
        Never => false,
        If(is_needed) => is_needed(setting, user),
    }
}

fn find(setting: &Setting) -> Option<&'static ConfigKey> {
    KEYS.iter().find(|key| key.declaration.matches(&setting.key))
}

fn declare(
    key: &'static str,
    schema: Schema,
    needs_trust: NeedsTrust,
    apply: fn(&mut Config, &Setting),
) -> ConfigKey {
    ConfigKey { declaration: Declaration::new(key, schema, apply), needs_trust }
}

/// Whether a project's limit is higher than the user's limit. If the user has set no limit, the
/// answer is no.
fn exceeds<T: PartialOrd>(project: Option<T>, user: Option<T>) -> bool {
    user.is_some() && project > user
}

/// The user's limit on tokens. If they have set none, `limits.tokens` would replace the limit on
/// tokens of no known price, which follows from the budget.
fn token_limit(user: &Limits) -> usize {
    user.tokens.unwrap_or((user.budget_usd * UNPRICED_TOKENS_PER_DOLLAR) as usize)
}
