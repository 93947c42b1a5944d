//! `doctor`: which backends and hosts are ready, what to do about the others, and what of the user's set-up is
//! left out. It spends nothing.

mod hosts;

use futures::StreamExt as _;
use futures::stream::FuturesUnordered;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::{Value, json};

use self::hosts::HostFinding;
use super::console::{print_entry, short_path};
use super::runtime::block_on;
use super::{Error, Global, Result, note, print, print_json};
use crate::backend::sandbox_status::{self, SandboxStatus, description};
use crate::config::{BackendConfig, Catalog, Config, Omission};
use crate::text::{headline, list};
use crate::{backend, environment, models};

/// Vendors release models and change prices about this often.
const MAX_PRICE_AGE_DAYS: i64 = 90;

#[derive(clap::Args)]
pub struct Args {
    /// Check only these backends and hosts
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
}

/// The result of checking one backend.
struct BackendReport<'a> {
    name: &'a str,
    billing: String,
    /// What was found, or what is wrong and what to do.
    outcome: std::result::Result<String, String>,
    caveats: &'static [&'static str],
    /// The state of the backend's own sandbox, or `None` if harness-tui runs its commands.
    own_sandbox: Option<SandboxStatus>,
}

pub(super) fn run(global: &Global, args: Args) -> Result {
    let catalog = global.catalog()?;
    let config = &catalog.config;
    if catalog.untrusted().is_some() {
        note("note: this project's settings are left out until `harness-tui trust`");
    }
    if let Some(unknown) = args
        .names
        .iter()
        .find(|name| !config.backends.contains_key(*name) && !config.hosts.contains_key(*name))
    {
        return Err(Error::usage(format!("there is no backend `{unknown}`, and no such host"))
            .hint("`harness-tui doctor` lists them"));
    }
    let mut findings = block_on(check_backends(config, &args))?;
    findings.sort_by_key(|finding| finding.name);
    let chosen =
        config.hosts.iter().filter(|(name, _)| args.names.is_empty() || args.names.contains(name));
    let hosts = block_on(async { Ok(hosts::check_all(&catalog, chosen).await) })?;
    if args.json {
        let ours = sandbox_status::of_commands(config);
        let of_backends = findings.iter().map(|finding| finding.to_json(&ours));
        print_json(&Vec::from_iter(of_backends.chain(hosts.iter().map(HostFinding::to_json))))?;
    } else if findings.is_empty() {
        hosts.iter().try_for_each(HostFinding::print)?;
    } else {
        hosts.iter().try_for_each(HostFinding::print)?;
        if args.names.is_empty() && findings.iter().all(|finding| finding.outcome.is_err()) {
            let advice = if catalog.untrusted().is_some() {
                "If this project's config names one, `harness-tui trust` lets it take effect."
            } else {
                "Any one will do. For a server of your own, `harness-tui init` writes an example."
            };
            let place = if hosts.is_empty() { "" } else { " on this machine" };
            print_section(&format!("No backend is ready{place}."), [advice])?;
        }
        let commands = sandbox_status::describe_commands(config);
        let (heading, paragraphs) = commands.split_once('\n').unwrap_or((&commands, ""));
        print_section(heading, paragraphs.lines())?;
        print_setup(&catalog)?;
    }

    if let Some(host) = hosts.iter().find(|host| !host.is_ready() && !args.names.is_empty()) {
        return Err(Error::failed(format!("the host `{}` isn't ready", host.name)));
    }
    // Nobody has every backend, so only one that was named or chosen must be ready. The chosen one
    // may be meant for a host alone.
    let is_needed = |name| {
        let is_on_a_host = hosts.iter().any(|host| host.has_ready(name));
        !args.names.is_empty() || (config.backend.as_deref() == Some(name) && !is_on_a_host)
    };
    match findings.iter().find(|finding| finding.outcome.is_err() && is_needed(finding.name)) {
        Some(BackendReport { name, .. }) => {
            Err(Error::failed(format!("the backend `{name}` isn't ready")))
        }
        None => Ok(()),
    }
}

/// Checks the backends side by side. Unless JSON is wanted, each is printed as soon as it is known.
async fn check_backends<'a>(config: &'a Config, args: &Args) -> Result<Vec<BackendReport<'a>>> {
    let is_chosen = |name: &String| args.names.is_empty() || args.names.contains(name);
    let chosen = config.backends.iter().filter(|(name, _)| is_chosen(name));
    let mut checks = FuturesUnordered::from_iter(
        chosen.map(|(name, backend)| BackendReport::of(name, backend, config)),
    );
    let mut findings = Vec::new();
    while let Some(finding) = checks.next().await {
        if !args.json {
            finding.print()?;
        }
        findings.push(finding);
    }
    Ok(findings)
}

impl<'a> BackendReport<'a> {
    async fn of(name: &'a str, backend: &BackendConfig, config: &Config) -> Self {
        Self {
            name,
            billing: backend.billing(&environment::process_variable).to_string(),
            outcome: backend::check(name, config).await.map_err(|failure| failure.to_string()),
            caveats: backend.kind.caveats,
            own_sandbox: sandbox_status::of_program(backend, config),
        }
    }

    fn print(&self) -> Result {
        let Self { name, billing, outcome, caveats, own_sandbox } = self;
        match outcome {
            Err(remedy) => print_entry(
                &format!("{name}: not ready"),
                [headline(&remedy.replace('\n', " "), 500)],
            ),
            Ok(found) => {
                let sandbox =
                    own_sandbox.iter().map(|own| format!("Sandbox: {}.", description(own)));
                let details = [format!("{found}.")]
                    .into_iter()
                    .chain(caveats.iter().map(ToString::to_string));
                print_entry(&format!("{name}: ready, {billing}"), details.chain(sandbox))
            }
        }
    }

    fn to_json(&self, our_sandbox: &SandboxStatus) -> Value {
        let Self { name, billing, outcome, caveats, own_sandbox } = self;
        let (Ok(detail) | Err(detail)) = outcome;
        let sandbox = own_sandbox.as_ref().unwrap_or(our_sandbox);
        let sandbox = json!({"holds": sandbox.is_ok(), "detail": description(sandbox)});
        json!({"name": name, "ready": outcome.is_ok(), "payer": billing, "detail": detail, "limits": caveats, "sandbox": sandbox})
    }
}

fn print_setup(catalog: &Catalog) -> Result {
    let today = TimeZone::UTC.to_datetime(Timestamp::now()).date();
    if let Some(warning) = old_prices(today) {
        print_section("Prices:", [warning])?;
    }
    let servers: Vec<_> = catalog.config.mcp.keys().collect();
    if !servers.is_empty() {
        print_section(
            "MCP servers:",
            [format!(
                "Set up: {}. To test the connections, run `harness-tui mcp list`.",
                list(&servers)
            )],
        )?;
    }
    let describe = |Omission { what, file, why }: &Omission| {
        format!("- {what} in {}: {why}.", short_path(&catalog.locations, file))
    };
    let mut omissions: Vec<_> = catalog.omissions().iter().map(describe).collect();
    if !catalog.warnings().is_empty() {
        omissions.push(
            "- Some agent, skill or team files have problems: `harness-tui validate` lists them."
                .to_owned(),
        );
    }
    if !omissions.is_empty() {
        print_section("Left out of your set-up:", omissions)?;
    }
    Ok(())
}

fn old_prices(today: jiff::civil::Date) -> Option<String> {
    let checked = models::checked_on();
    let days = today.duration_since(checked).as_hours() / 24;
    (days > MAX_PRICE_AGE_DAYS).then(|| {
        format!(
            "The built-in prices are {days} days old, from {checked}, so costs may be off. Update \
             harness-tui, or give your models' prices under [prices]."
        )
    })
}

fn print_section(heading: &str, paragraphs: impl IntoIterator<Item: AsRef<str>>) -> Result {
    print("")?;
    print_entry(heading, paragraphs)
}

#[cfg(test)]
mod tests {
    use jiff::ToSpan as _;

    use super::*;

    #[test]
    fn prices_are_called_old_after_three_months() {
        let after = |days: i64| old_prices(models::checked_on().checked_add(days.days()).unwrap());
        assert_eq!(after(90), None);
        assert!(after(91).unwrap().contains("91 days old"));
    }
}
