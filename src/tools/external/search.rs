//! Checks an agent program's search of a folder, whose results we can't filter.
//!
//! The search is first tried on the files that the built-in Grep would skip. It needs permission,
//! or is refused, only if it would find something in one of them.

use grep_regex::RegexMatcherBuilder;
use grep_searcher::{SearcherBuilder, sinks};
use ignore::overrides::{Override, OverrideBuilder};

use crate::permissions::Tool;
use crate::tools::call::{PermissionQuestion, blocking};
use crate::tools::files::path_policy::{PathPolicy, ResolvedPath};
use crate::tools::files::walk::{WalkEntry, walk};
use crate::tools::{CallPermission, Toolbox};

/// A search that an agent program wants to run, as far as the program describes it.
#[derive(Clone, PartialEq)]
pub struct ExternalSearch {
    /// The regular expressions that the program may search for. If there are none, the search
    /// counts as matching every file.
    pub patterns: Vec<String>,
    /// The globs that select the files, separated by spaces. They override the ignore files.
    pub globs: String,
    /// Whether the program itself skips the files that a deny rule covers.
    pub hides_denied: bool,
}

impl Toolbox {
    /// Checks the files that a search under `path` would show against the rules.
    pub async fn review_search(&self, search: &ExternalSearch, path: &str) -> CallPermission {
        let (context, search, path) = (self.context.clone(), search.clone(), path.to_owned());
        let judge = move || {
            let policy = PathPolicy::new(&context)?;
            let folder = policy.locate(&policy.cwd, &path)?;
            let subject = format!("{} in {}", search.patterns.join(" or "), folder.shown);
            let question = search.judge(&folder, &policy)?;
            Ok(question.map_or(CallPermission::Allowed, |question| {
                question.to_permission(Tool::Grep.name(), &subject)
            }))
        };
        blocking(judge).await.unwrap_or_else(CallPermission::Refused)
    }
}

impl ExternalSearch {
    /// Returns the question that the search raises, if any. The error is the refusal.
    fn judge(
        &self,
        folder: &ResolvedPath,
        policy: &PathPolicy,
    ) -> Result<Option<PermissionQuestion>, String> {
        let chosen = self.chosen(folder);
        let is_searched = |entry: &WalkEntry| {
            let verdict = chosen.matched(&entry.path, entry.kind.is_dir());
            entry.name() != ".git" && (verdict.is_whitelist() || !entry.ignore_match.is_ignore())
        };
        let mut question = None;
        for entry in walk(folder, is_searched).filter(|entry| entry.kind.is_file()) {
            let resolved = policy.resolve_walked(folder, &entry.path);
            match policy.denial(Tool::Grep, &resolved) {
                Some(rule) if !self.hides_denied && self.may_match(&resolved) => {
                    return Err(format!(
                        "This would search `{}`, which the rule `{rule}` denies. Search other \
                         folders.",
                        resolved.shown
                    ));
                }
                None if question.is_none() => {
                    if let Some(about_file) =
                        PermissionQuestion::about_file(Tool::Grep, &resolved, policy)
                        && self.may_match(&resolved)
                    {
                        question = Some(about_file);
                    }
                }
                Some(_) | None => {}
            }
        }
        Ok(question)
    }

    fn chosen(&self, folder: &ResolvedPath) -> Override {
        let mut chosen = OverrideBuilder::new(&folder.real);
        // Claude Code also splits at the commas that are outside braces.
        let is_separator = |c: char| c == ' ' || (c == ',' && !self.globs.contains('{'));
        for glob in self.globs.split(is_separator).filter(|glob| !glob.is_empty()) {
            // A glob that can't be read here makes the program's own search fail.
            let _ = chosen.add(glob);
        }
        chosen.build().unwrap_or_else(|_| Override::empty())
    }

    /// Whether the search could find something in the file. To be safe, it ignores letter case,
    /// matches across lines, and says yes if the search can't be tried.
    fn may_match(&self, resolved: &ResolvedPath) -> bool {
        let mut found = false;
        let mut builder = RegexMatcherBuilder::new();
        builder.case_insensitive(true).multi_line(true).dot_matches_new_line(true);
        let sink = sinks::Bytes(|_, _| {
            found = true;
            Ok(false)
        });
        let (Ok(matcher), Ok(file)) = (builder.build_many(&self.patterns), resolved.open()) else {
            return true;
        };
        let mut searcher = SearcherBuilder::new().multi_line(true).build();
        let failed = searcher.search_file(matcher, &file, sink).is_err();
        found || failed || self.patterns.is_empty()
    }
}
