//! `teams`: the teams that can run, or the shape of one.

use serde_json::{Value, json};

use super::{Global, Result, print, print_json, print_table, short_path};
use crate::config::{Catalog, TeamFile, team_schema};
use crate::engine::{RequiredOutput, Stage};
use crate::text;

#[derive(clap::Args)]
pub struct Args {
    /// The team to show: its name, or its file
    name: Option<String>,
    /// Print the list, or the team, as JSON
    #[arg(long)]
    json: bool,
    /// Print the JSON Schema of a team file, for an editor
    #[arg(long, conflicts_with_all = ["name", "json"])]
    schema: bool,
}

pub(super) fn run(global: &Global, args: Args) -> Result {
    if args.schema {
        return print(format_args!("{:#}", team_schema()));
    }
    let Some(name) = args.name else { return list(&global.catalog()?, args.json) };
    // No warnings here: those that concern this team come as its error.
    let catalog = Catalog::load(global.locations()?, global.config.as_deref())?;
    let file = catalog.team(&name)?;
    if args.json {
        return print_json(&to_json(&file));
    }
    print(format_args!("{} ({})", file.team.name, short_path(&catalog.locations, &file.source)))?;
    if !file.team.description.is_empty() {
        print(file.team.description.trim())?;
    }
    file.team.stages.iter().zip(1..).try_for_each(|(stage, number)| {
        print(format_args!("\n{number}. {}", describe_stage(stage)))
    })
}

fn list(catalog: &Catalog, as_json: bool) -> Result {
    if as_json {
        return print_json(&catalog.teams().into_iter().map(to_json).collect::<Vec<_>>());
    }
    let row = |TeamFile { team, source }: &TeamFile| {
        let source = short_path(&catalog.locations, source);
        [
            team.name.clone(),
            team.stages.len().to_string(),
            source,
            text::headline(&team.description, 80),
        ]
    };
    print_table(["TEAM", "STAGES", "SOURCE", "DESCRIPTION"], catalog.teams().into_iter().map(row))
}

fn to_json(TeamFile { team, source }: &TeamFile) -> Value {
    json!({
        "name": team.name,
        "description": team.description,
        "source": source,
        "agents": team.agents(),
        "stages": team.stages,
    })
}

fn describe_stage(stage: &Stage) -> String {
    let mut lines = vec![stage.pattern.outline(stage)];
    let required_output = stage.required_output.map(|required_output| {
        if required_output == RequiredOutput::Verdict { "a verdict" } else { "findings" }.to_owned()
    });
    let on_fail = stage.on_fail.map(|to| {
        format!("back to {}, up to {}", to + 1, text::count(stage.send_back_limit(), "time"))
    });
    let approval = stage.approve.then(|| "the operator approves".to_owned());
    let delegates = (!stage.delegates.is_empty()).then(|| stage.delegates.join(", "));
    let model_from = stage.model_from.map(|source| format!("the same as in {}", source + 1));
    let input = stage.reviews_changes.then(|| "the run's diff".to_owned());
    let details = [
        ("id", &stage.id),
        ("backend", &stage.backend),
        ("model", &stage.model),
        ("model", &model_from),
        ("input", &input),
        ("delegates", &delegates),
        ("escalates to", &stage.escalate_to),
        ("owes", &required_output),
        ("on failure", &on_fail),
        ("then", &approval),
    ];
    lines.extend(
        details
            .into_iter()
            .filter_map(|(label, value)| Some(format!("   {label}: {}", value.as_ref()?))),
    );
    lines.join("\n")
}
