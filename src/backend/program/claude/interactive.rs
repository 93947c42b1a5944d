//! Opens a fork of a session in Claude Code's own interface.
//!
//! We choose the id of the fork, so it can be found even if the user has turned all hooks off.
//! Otherwise hooks report the session of each message, since the operator may move to another one.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Value, json};

use crate::backend::program::AgentProgram;
use crate::backend::program::interactive::InteractiveLaunch;
use crate::backend::program::program_turn::{temp_file_failure, write_temp_file};
use crate::environment;
use crate::turn::Failure;

/// The part of a hook's JSON that names the session.
#[derive(Deserialize)]
struct HookReport {
    session_id: String,
    transcript_path: PathBuf,
}

pub(super) fn open_session(launch: InteractiveLaunch<'_>) -> Result<Option<String>, Failure> {
    let fork = random_uuid()?;
    let reports = tempfile::NamedTempFile::new().map_err(temp_file_failure)?;
    let status = launch.run(arguments(&launch, &fork, reports.path())?)?;
    let written = std::fs::read(reports.path()).map_err(temp_file_failure)?;
    // Claude Code writes a session's transcript only once the session has a message of its own.
    let continued = last_reported_session(&written)
        .or_else(|| has_transcript(&launch.program, &fork).then_some(fork));
    launch.finish(status, continued)
}

/// The last session in the hooks' reports that has a transcript. An incomplete report at the end,
/// which a killed hook leaves, is ignored.
fn last_reported_session(reports: &[u8]) -> Option<String> {
    let reports = serde_json::Deserializer::from_slice(reports).into_iter::<HookReport>();
    let saved = reports.map_while(Result::ok).filter(|report| report.transcript_path.exists());
    saved.last().map(|report| report.session_id)
}

/// Whether Claude Code has saved `session`, in its folder for any project.
fn has_transcript(program: &AgentProgram, session: &str) -> bool {
    let variable = |name: &str| match program.env.iter().rfind(|(changed, _)| changed == name) {
        Some((_, value)) => value.clone(),
        None => environment::process_variable(name),
    };
    let usual = || Some(PathBuf::from(variable("HOME")?).join(".claude"));
    let config = variable("CLAUDE_CONFIG_DIR").map(PathBuf::from).or_else(usual);
    let projects = config.and_then(|config| config.join("projects").read_dir().ok());
    let file = format!("{session}.jsonl");
    projects.into_iter().flatten().flatten().any(|project| project.path().join(&file).exists())
}

/// A version 4 UUID, which is the form that Claude Code requires of a session's id.
fn random_uuid() -> Result<String, Failure> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|cause| {
        Failure::Fault(format!("the system gave no random id for the session: {cause}; try again"))
    })?;
    // These bits name the version and the variant.
    bytes[6] = bytes[6] & 0x0f | 0x40;
    bytes[8] = bytes[8] & 0x3f | 0x80;
    Ok([0..4, 4..6, 6..8, 8..10, 10..16].map(|group| hex::encode(&bytes[group])).join("-"))
}

/// The program's arguments. They give the fork the id `fork`, and add hooks that append their JSON
/// to the file `reports`.
fn arguments(
    launch: &InteractiveLaunch<'_>,
    fork: &str,
    reports: &Path,
) -> Result<Vec<OsString>, Failure> {
    let InteractiveLaunch { program, earlier, .. } = launch;
    let reports = reports.to_string_lossy();
    let reports = shlex::try_quote(&reports).map_err(|cause| Failure::Setup(cause.to_string()))?;
    let hook = json!([{"hooks": [{"type": "command", "command": format!("cat >> {reports}")}]}]);
    let mut settings = Value::Object(program.claude.login_settings.clone());
    settings["hooks"] = json!({"UserPromptSubmit": hook});
    let mut arguments: Vec<OsString> = vec![
        format!("--resume={}", earlier.session).into(),
        "--fork-session".into(),
        format!("--session-id={fork}").into(),
        "--setting-sources=user".into(),
        "--settings".into(),
        write_temp_file(program.folder.path(), "json", &settings.to_string())?.into(),
        format!("--append-system-prompt={}", launch.instructions()).into(),
    ];
    arguments.extend(launch.model_argument());
    Ok(arguments)
}
