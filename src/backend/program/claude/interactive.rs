//! Opens a fork of a session in Claude Code's own interface.
//!
//! We choose the id of the fork, so it can be found even if the user has turned all hooks off.
//! Otherwise hooks report the session of each message, since the operator may move to another one.

use std::ffi::OsString;
use std::fs::File;
use std::io::{BufRead as _, BufReader};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::backend::program::AgentProgram;
use crate::backend::program::interactive::InteractiveLaunch;
use crate::backend::temp_files::{temp_file_failure, write_temp_file};
use crate::environment;
use crate::turn::Failure;

/// A session and the file in which Claude Code saves it, as a hook's JSON names them.
#[derive(Deserialize)]
struct SavedSession {
    session_id: String,
    transcript_path: PathBuf,
}

/// A line of a transcript.
#[derive(Deserialize)]
struct TranscriptEntry {
    #[serde(rename = "type")]
    kind: String,
    timestamp: Timestamp,
}

pub(super) fn open_session(launch: InteractiveLaunch<'_>) -> Result<Option<String>, Failure> {
    let fork = random_uuid()?;
    let reports = tempfile::NamedTempFile::new().map_err(temp_file_failure)?;
    let opened_at = Timestamp::now();
    let status = launch.run(arguments(&launch, &fork, reports.path())?)?;

    let written = std::fs::read(reports.path()).map_err(temp_file_failure)?;
    // A hook that was killed may have left an incomplete report at the end.
    let reported = serde_json::Deserializer::from_slice(&written).into_iter().map_while(Result::ok);
    let sessions: Vec<_> =
        SavedSession::find(&launch.program, fork).into_iter().chain(reported).collect();
    let continued = sessions.into_iter().rfind(|session| session.has_message_since(opened_at));
    launch.finish(status, continued.map(|session| session.session_id))
}

impl SavedSession {
    /// Looks for a session's transcript in Claude Code's folders for all projects.
    fn find(program: &AgentProgram, session_id: String) -> Option<Self> {
        let variable = |name: &str| match program.env.iter().rfind(|(changed, _)| changed == name) {
            Some((_, value)) => value.clone(),
            None => environment::process_variable(name),
        };
        let usual = || Some(PathBuf::from(variable("HOME")?).join(".claude"));
        let config = variable("CLAUDE_CONFIG_DIR").map(PathBuf::from).or_else(usual)?;
        let file = format!("{session_id}.jsonl");
        let projects = config.join("projects").read_dir().ok()?.flatten();
        let transcript_path =
            projects.map(|project| project.path().join(&file)).find(|path| path.exists())?;
        Some(Self { session_id, transcript_path })
    }

    /// Whether the transcript holds a message that the user has sent since `time`. It is not enough
    /// that the file exists: Claude Code creates it a moment before it writes the earlier messages,
    /// and may be killed in between.
    fn has_message_since(&self, time: Timestamp) -> bool {
        let Ok(file) = File::open(&self.transcript_path) else { return false };
        let lines = BufReader::new(file).lines().map_while(Result::ok);
        lines
            .filter_map(|line| serde_json::from_str::<TranscriptEntry>(&line).ok())
            .any(|entry| entry.kind == "user" && entry.timestamp >= time)
    }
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
