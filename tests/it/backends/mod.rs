//! The backends through their one trait, with real tools, real programs and a mock model.

mod acp;
mod api;
mod command;
mod doctor;
mod failures;
mod requests;
mod script;
mod wire;

use std::sync::Arc;

use harness_tui::backend::{self, Backend, Turn, TurnContext, TurnReport};
use harness_tui::config::{BackendConfig, BackendKind, Config};
use harness_tui::models::Price;
use harness_tui::permissions::ToolLimit;
use harness_tui::tools::ToolContext;
use harness_tui::turn::{
    Activity, Failure, Outage, PermissionDecision, PermissionRequest, Reply, Usage,
};
use tempfile::TempDir;
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;

use crate::support::model::Model;

const KEY: &str = "sk-dummy-0123456789";

/// One backend and a workspace, with a stand-in for the hub.
struct Bench {
    dir: TempDir,
    config: BackendConfig,
    verdict: PermissionDecision,
    messages: watch::Sender<Vec<String>>,
    cancel: CancellationToken,
}

struct Outcome {
    result: Result<Reply, Failure>,
    shown: Vec<Activity>,
    spent: Vec<Usage>,
    asked: Vec<PermissionRequest>,
}

impl Bench {
    fn new(kind: &str) -> Self {
        let config = BackendConfig::ready_made(BackendKind::by_id(kind).unwrap());
        Self {
            dir: tempfile::tempdir().unwrap(),
            config,
            verdict: PermissionDecision::Allow,
            messages: watch::Sender::default(),
            cancel: CancellationToken::new(),
        }
    }

    /// `protocol` is one of [`PROTOCOLS`](crate::support::model::PROTOCOLS).
    fn api(protocol: &str, model: &Model) -> Self {
        let (kind, url) = model.address(protocol);
        let mut bench = Self::new(kind);
        bench.config.base_url = Some(url);
        bench.config.api_key_env = Some("MOCK_KEY".into());
        bench.config.model = Some("mock-model".into());
        bench
    }

    fn open(&self) -> Result<Arc<dyn Backend>, Failure> {
        let price = Price { input: 50.0, output: 200.0, cache_read: Some(20.0), cache_write: None };
        let config = Config {
            backends: [("mock".into(), self.config.clone())].into(),
            prices: [("mock-model".into(), price)].into(),
            ..Config::default()
        };
        backend::open_with("mock", &config, &|name| (name == "MOCK_KEY").then(|| KEY.into()))
    }

    fn turn(&self) -> Turn {
        let workspace = self.dir.path().canonicalize().unwrap();
        let scope = ToolContext {
            preparation: None,
            readable_folders: Vec::new(),
            checkout: workspace.clone(),
            cwd: workspace.clone(),
            workspace,
            shared_folders: Vec::new(),
            limit: ToolLimit::default(),
            rules: Arc::default(),
            check: None,
            skills: Vec::new(),
            instructions: Default::default(),
            memory: None,
            redact: Arc::new(|text| text),
            env: Vec::new(),
            sandbox: None,
        };
        Turn {
            shared_prefix: None,
            agent: "developer".into(),
            model: None,
            effort: None,
            system: "Be brief.".into(),
            history: Vec::new(),
            prompt: "Do it.".into(),
            ordinal: 0,
            call_limit: 30,
            tool_context: scope,
        }
    }

    async fn run(&self) -> Outcome {
        self.watch(self.turn(), |_| {}).await
    }

    /// Runs `turn`, and shows `watcher` each activity as it comes.
    async fn watch(&self, turn: Turn, mut watcher: impl FnMut(&Activity)) -> Outcome {
        let (reports, mut received) = mpsc::channel(1);
        let ctx = TurnContext::new(reports, self.messages.subscribe(), self.cancel.clone());
        let work = async move { self.open()?.turn(turn, &ctx).await };
        let mut shown = Vec::new();
        let mut spent = Vec::new();
        let mut asked = Vec::new();
        let hub = async {
            while let Some(report) = received.recv().await {
                match report {
                    TurnReport::Activity(activity) => {
                        watcher(&activity);
                        shown.push(activity);
                    }
                    TurnReport::Command(..)
                    | TurnReport::Denied(_)
                    | TurnReport::BudgetCheck(..)
                    | TurnReport::Unpriced(_)
                    | TurnReport::Warning(_)
                    | TurnReport::Barrier(_) => {}
                    TurnReport::Spent(usage) => spent.push(usage),
                    TurnReport::Permission(permission, answer) => {
                        asked.push(permission);
                        let _ = answer.send(self.verdict.clone());
                    }
                }
            }
        };
        let (result, ()) = tokio::join!(work, hub);
        Outcome { result, shown, spent, asked }
    }

    fn file(&self, name: &str) -> Option<String> {
        std::fs::read_to_string(self.dir.path().join(name)).ok()
    }

    fn write(&self, name: &str, content: &str) {
        std::fs::write(self.dir.path().join(name), content).unwrap();
    }
}

impl Outcome {
    #[track_caller]
    fn reply(&self) -> &str {
        &self.result.as_ref().unwrap().text
    }

    #[track_caller]
    fn setup(&self) -> &str {
        let Err(Failure::Setup(message)) = &self.result else { panic!("{:?}", self.result) };
        message
    }

    #[track_caller]
    fn fault(&self) -> &str {
        let Err(Failure::Fault(message)) = &self.result else { panic!("{:?}", self.result) };
        message
    }

    #[track_caller]
    fn outage(&self) -> &Outage {
        let Err(Failure::Outage(outage)) = &self.result else { panic!("{:?}", self.result) };
        outage
    }

    /// What the operator saw, without the notices.
    fn transcript(&self) -> String {
        let pieces = self.shown.iter().map(|activity| match activity {
            Activity::Text { text } => text.clone(),
            Activity::Thought { text } => format!("({text})"),
            Activity::ToolStarted { call, tool, .. } => format!("[{call} {tool}"),
            Activity::ToolEnded { failed, .. } => if *failed { " failed]" } else { "]" }.into(),
            Activity::Message { text } => format!("<{text}>"),
            Activity::Notice { .. } | Activity::Todos { .. } => String::new(),
        });
        pieces.collect()
    }

    fn notices(&self) -> usize {
        self.shown.iter().filter(|activity| matches!(activity, Activity::Notice { .. })).count()
    }
}

#[track_caller]
fn assert_says(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} isn't in {text:?}");
}
