//! `.harness/rules.md`: the project's own rules for a consensus loop, as a template.

use crate::config::source::Source;
use crate::config::{Catalog, Problem};
use crate::engine::patterns::consensus_loop::LoopStatus;

const MAX_BYTES: usize = 64 << 10;

impl Catalog {
    /// `None` if the project has no such file.
    pub fn rules(&self) -> Result<Option<String>, Problem> {
        let path = self.file_locations.project.join(".harness/rules.md");
        // The text goes to a model unasked, so it mustn't be some other file.
        if path.is_symlink() {
            return Err(Problem::new(path, "this is a symbolic link", "make it a real file"));
        }
        let Some(source) = Source::read_if_present(&path)? else { return Ok(None) };
        if let Some(problem) = source.encoding_problem() {
            return Err(problem);
        }
        if source.text.len() > MAX_BYTES {
            return Err(Problem::new(path, "this file is over the limit of 64 KiB", "shorten it"));
        }
        let later = LoopStatus {
            iteration: 2,
            last_score: Some(0.5),
            open_issues: vec![String::new()],
            ..LoopStatus::default()
        };
        for standing in [LoopStatus { iteration: 1, ..LoopStatus::default() }, later] {
            standing.fill(&source.text).map_err(|cause| {
                let hint = "this file can use {{ mode }}, {{ iteration }}, {{ max_iterations }}, {{ threshold }}, \
                    {{ open_issues }} and {{ last_score }}, which is `none` at first";
                Problem::new(&path, format!("these rules can't be filled in: {cause}"), hint)
            })?;
        }
        Ok(Some(source.text))
    }
}
