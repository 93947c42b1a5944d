//! Reads the keys that tie a stage's agent to the work before it: `model_from` and `input`.

use super::file::Reader;
use crate::engine::patterns::StageReader as _;
use crate::schema::Node;

impl Reader<'_> {
    /// The index of the stage that `model_from` names, in the stage with the index `index`.
    pub(super) fn model_from(&mut self, table: &Node, index: usize) -> Option<usize> {
        let node = table.get("model_from")?;
        self.check_key_fits(table, "model_from", node, &["backend", "model"]);
        let id = node.text()?;
        let has_id = |stage: &Node| stage.get("id").and_then(Node::text) == Some(id);
        if self.tables[index..].iter().any(has_id) {
            let cause = format!("the stage `{id}` doesn't come before this one");
            self.report(node.line, &cause, "name an earlier stage");
            return None;
        }
        let source = self.target(node, index)?;
        if !has_one_agent(&self.tables[source]) {
            let cause = format!("the stage `{id}` has no single model to take");
            self.report(node.line, &cause, "name a stage with one `agent`");
        }
        Some(source)
    }

    /// Whether the stage has `input = "diff"`.
    pub(super) fn reviews_changes(&mut self, table: &Node) -> bool {
        let node = table.get("input").filter(|node| node.text() == Some("diff"));
        node.inspect(|node| self.check_key_fits(table, "input", node, &["delegates"])).is_some()
    }

    /// Reports a key that is in a stage without a single agent, or beside a key that it excludes.
    fn check_key_fits(&mut self, table: &Node, key: &str, node: &Node, excluded: &[&str]) {
        if !has_one_agent(table) {
            self.report(node.line, &format!("`{key}` needs a stage with one `agent`"), "remove it");
        }
        for other in excluded.iter().filter(|other| table.get(other).is_some()) {
            let cause = format!("a stage can't have both `{key}` and `{other}`");
            self.report(node.line, &cause, "remove one of the two");
        }
    }
}

fn has_one_agent(table: &Node) -> bool {
    table.get("pattern").is_none() && table.get("run").is_none()
}
