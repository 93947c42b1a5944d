//! Carries out an agent's tool calls in view of the operator.

use serde_json::Value;

use super::Link;
use crate::tools::{Clearance, Output, Scope, Spec, Toolbox};
use crate::turn::{Activity, Failure, Permission, Verdict};

pub struct Hands<'a> {
    toolbox: Toolbox,
    link: &'a Link,
    ordinal: usize,
    calls: usize,
}

impl<'a> Hands<'a> {
    /// `ordinal` keeps the calls of one step's attempts apart.
    pub fn new(scope: Scope, ordinal: usize, link: &'a Link) -> Self {
        Self { toolbox: Toolbox::new(scope), link, ordinal, calls: 0 }
    }

    pub fn specs(&self) -> Vec<Spec> {
        self.toolbox.specs()
    }

    /// Runs a tool if the rules or the operator allow it. Fails only when cancelled.
    pub async fn run(&mut self, tool: &str, input: &Value) -> Result<Output, Failure> {
        self.unless_cancelled()?;
        let call = self.toolbox.prepare(tool, input).await;
        let id = self.start(tool, call.subject().to_owned()).await;
        let refusal = match call.clearance() {
            Clearance::Allowed => None,
            Clearance::Refused(reason) => Some(reason),
            Clearance::Ask(permission) => {
                match self.link.ask(Permission { call: id.clone(), ..permission }).await {
                    Verdict::Allow => None,
                    Verdict::Deny { reason } => Some(format!("Permission denied: {reason}")),
                }
            }
        };
        let output = match refusal {
            None => {
                if call.reaches_out() {
                    self.link.announce(call.subject()).await;
                }
                call.run(self.link.cancel()).await
            }
            Some(reason) => failed(reason),
        };
        self.end(id, &output).await;
        self.unless_cancelled().map(|()| output)
    }

    /// Shows a call that isn't fit to run.
    pub async fn decline(&mut self, tool: &str, reason: String) -> Output {
        let id = self.start(tool, String::new()).await;
        let output = failed(reason);
        self.end(id, &output).await;
        output
    }

    async fn start(&mut self, tool: &str, subject: String) -> String {
        self.calls += 1;
        let id = format!("{}.{}", self.ordinal, self.calls);
        let tool = tool.to_owned();
        self.link.show(Activity::ToolStarted { call: id.clone(), tool, subject }).await;
        id
    }

    async fn end(&self, call: String, Output { text, failed, edit }: &Output) {
        let (output, failed, edit) = (text.clone(), *failed, edit.clone());
        self.link.show(Activity::ToolEnded { call, output, failed, edit }).await;
    }

    fn unless_cancelled(&self) -> Result<(), Failure> {
        if self.link.cancel().is_cancelled() { Err(Failure::Cancelled) } else { Ok(()) }
    }
}

fn failed(text: String) -> Output {
    Output { text, failed: true, edit: None }
}
