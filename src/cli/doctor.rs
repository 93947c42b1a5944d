//! `doctor`: which backends are ready, and what to do about the others. It spends nothing.

use futures::future::join_all;
use serde_json::json;

use super::runtime::runtime;
use super::{Error, Global, Result, note, print, print_json, print_table};
use crate::backend;
use crate::backend::confinement::{self, Confinement, words};
use crate::text::headline;

#[derive(clap::Args)]
pub struct Args {
    /// Check only these backends
    #[arg(value_name = "BACKEND")]
    backends: Vec<String>,
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
}

struct Finding<'a> {
    name: &'a str,
    payer: String,
    /// What was found, or what is wrong and what to do.
    outcome: std::result::Result<String, String>,
    limits: &'static [&'static str],
    /// `None` if its commands are run by us.
    own_sandbox: Option<Confinement>,
}

pub(super) fn run(global: &Global, args: Args) -> Result {
    let catalog = global.catalog()?;
    let config = &catalog.config;
    if catalog.untrusted().is_some() {
        note("note: this project's settings are left out until `harness-tui trust`");
    }
    if let Some(unknown) = args.backends.iter().find(|name| !config.backends.contains_key(*name)) {
        return Err(Error::usage(format!("there is no backend `{unknown}`"))
            .hint("`harness-tui doctor` lists them"));
    }
    let chosen = config
        .backends
        .iter()
        .filter(|(name, _)| args.backends.is_empty() || args.backends.contains(name));
    let checks = chosen.map(async |(name, backend)| Finding {
        name,
        payer: backend
            .payer(|variable| std::env::var(variable).is_ok_and(|key| !key.is_empty()))
            .to_string(),
        outcome: backend::check(name, config).await.map_err(|failure| failure.to_string()),
        limits: backend::limits(backend),
        own_sandbox: confinement::of_program(backend, config),
    });
    let ours = confinement::of_commands(config);
    let findings = runtime()?.block_on(join_all(checks));
    if args.json {
        let all = findings.iter().map(|Finding { name, payer, outcome, limits, own_sandbox }| {
            let (Ok(detail) | Err(detail)) = outcome;
            let sandbox = own_sandbox.as_ref().unwrap_or(&ours);
            let sandbox = json!({"holds": sandbox.is_ok(), "detail": words(sandbox)});
            json!({"name": name, "ready": outcome.is_ok(), "payer": payer, "detail": detail, "limits": limits, "sandbox": sandbox})
        });
        print_json(&all.collect::<Vec<_>>())?;
    } else {
        report(&findings)?;
        print(format_args!("\n{}", confinement::describe_commands(config)))?;
        if args.backends.is_empty() && findings.iter().all(|finding| finding.outcome.is_err()) {
            print(
                "\nNo backend is ready, and any one will do. For a server of your own, `harness-tui init` writes an example.",
            )?;
        }
    }

    // Nobody has every backend, so only one that was named or chosen must be ready.
    let is_needed = |name| !args.backends.is_empty() || config.backend.as_deref() == Some(name);
    match findings.iter().find(|finding| finding.outcome.is_err() && is_needed(finding.name)) {
        Some(Finding { name, .. }) => {
            Err(Error::failed(format!("the backend `{name}` isn't ready")))
        }
        None => Ok(()),
    }
}

fn report(findings: &[Finding<'_>]) -> Result {
    let rows = findings.iter().map(|Finding { name, payer, outcome, .. }| match outcome {
        Ok(found) => [name, "ready", payer, found].map(str::to_owned),
        Err(remedy) => {
            [name, "not ready", "", &headline(&remedy.replace('\n', " "), 500)].map(str::to_owned)
        }
    });
    print_table(["BACKEND", "STATE", "PAID BY", "DETAIL"], rows)?;
    let mut limited =
        findings.iter().filter(|finding| finding.outcome.is_ok() && !finding.limits.is_empty());
    limited.try_for_each(|Finding { name, limits, own_sandbox, .. }| {
        let sandbox = own_sandbox.iter().map(|own| format!("\n  Sandbox: {}.", words(own)));
        print(format_args!("\nOn {name}:\n  {}{}", limits.join("\n  "), String::from_iter(sandbox)))
    })
}
