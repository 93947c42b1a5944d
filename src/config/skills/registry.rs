//! Every skill that was found, and how each reaches an agent.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;
use std::sync::Arc;

use super::stack::STACKS;
use crate::config::agents::file::AgentFile;
use crate::config::claude::plugins::Plugin;
use crate::config::front_matter::Header;
use crate::config::problem::suggest;
use crate::config::source::{self, Source};
use crate::config::{Locations, Problem, Skill, up_to_git_top};
use crate::engine::Agent;

/// The size limit for a skill in the prompt. A longer one would be paid for on every model call,
/// whether the task needs it or not.
const MAX_INLINE_BYTES: usize = 6 * 1024;

/// The skills of one agent, by how they reach it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct AgentSkills {
    /// These go into the prompt.
    pub inline: Vec<Arc<Skill>>,
    /// These can be loaded with the Skill tool.
    pub offered: Vec<Arc<Skill>>,
}

/// A skill, with the keys of its header that decide who gets it.
pub(in crate::config) struct SkillFile {
    skill: Arc<Skill>,
    folder_name: String,
    /// Empty for a skill that suits any project.
    stacks: Vec<String>,
    /// Whether the skill's header has `disable-model-invocation`, so that only the user can invoke
    /// it. A skill that deploys might set this.
    is_for_user_only: bool,
    /// Whether the skill's header has `user-invocable: false`, so that only a model can invoke it.
    is_for_model_only: bool,
}

impl SkillFile {
    fn of_plugin(self, plugin: &Plugin) -> Self {
        let name = plugin.qualify(&self.skill.name);
        let body = plugin.fill_in(&self.skill.body);
        Self { skill: Arc::new(Skill { name, body, ..Skill::clone(&self.skill) }), ..self }
    }
}

/// All skills, with each name once and the highest precedence first.
pub(in crate::config) struct SkillRegistry(Vec<SkillFile>);

impl SkillRegistry {
    pub fn find(locations: &Locations, plugins: &[Plugin], warnings: &mut Vec<Problem>) -> Self {
        let mut files = Vec::new();
        for folder in locations.folders("skills", &[".claude", ".agents"]) {
            for path in source::walk(&folder.path, is_skill_file, warnings) {
                match open(&path, warnings) {
                    Ok(file) => files.push(file),
                    Err(problem) => warnings.push(problem),
                }
            }
        }
        for plugin in plugins {
            let starts = plugin.paths("skills", "skills").into_iter();
            let paths = starts.flat_map(|start| source::files_at(&start, is_skill_file, warnings));
            for path in paths.collect::<Vec<_>>() {
                match open(&path, warnings) {
                    Ok(file) => files.push(file.of_plugin(plugin)),
                    Err(problem) => warnings.push(problem),
                }
            }
        }
        for source in Source::built_ins(|path| path.starts_with("skills") && is_skill_file(path)) {
            match read(&source, warnings) {
                Ok(file) => files.push(file),
                Err(problem) => warnings.push(problem),
            }
        }
        let mut names = HashSet::new();
        files.retain(|file| names.insert(file.skill.name.to_lowercase()));
        Self(files)
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<Skill>> {
        self.0.iter().map(|file| &file.skill)
    }

    /// The skills that the user can call as slash commands.
    pub fn callable(&self) -> impl Iterator<Item = &Skill> {
        let files =
            self.0.iter().filter(|file| !file.is_for_model_only && file.skill.folder.is_some());
        files.map(|file| &*file.skill)
    }

    pub fn get(&self, name: &str) -> Option<&SkillFile> {
        let by_name = |file: &SkillFile| file.skill.name.eq_ignore_ascii_case(name);
        let by_folder = |file: &SkillFile| file.folder_name.eq_ignore_ascii_case(name);
        let users = || self.0.iter().filter(|file| file.skill.folder.is_some());
        users()
            .find(|file| by_name(file))
            .or_else(|| users().find(|file| by_folder(file)))
            .or_else(|| self.0.iter().find(|file| by_name(file)))
    }

    /// A problem for each skill that the agent's file lists and no skill's file provides.
    pub fn missing(&self, file: &AgentFile) -> Vec<Problem> {
        let agent = &file.agent;
        let problem = |(name, line): (&String, usize)| {
            let hint = match crate::text::nearest(name, self.all().map(|skill| skill.name.as_str()))
            {
                Some(nearest) => format!("did you mean `{nearest}`?"),
                None => format!("write .harness/skills/{name}/SKILL.md, or take it off the list"),
            };
            Problem::new(&agent.source, format!("the skill `{name}` was not found"), hint).at(line)
        };
        let on_demand =
            agent.skills_on_demand.iter().map(|name| (name, file.skills_on_demand_line));
        let listed = agent.skills.iter().map(|name| (name, file.skills_line)).chain(on_demand);
        listed.filter(|(name, _)| self.get(name).is_none()).map(problem).collect()
    }

    /// The skills of `agent` in a project that uses `stacks`.
    pub fn for_agent(&self, agent: &Agent, stacks: &BTreeSet<&str>) -> AgentSkills {
        let mut skills = AgentSkills::default();
        let mut given = HashSet::new();
        for file in agent
            .skills
            .iter()
            .filter_map(|name| self.get(name))
            .filter(|file| given.insert(&file.skill.name))
        {
            let suits = file.stacks.is_empty()
                || file.stacks.iter().any(|stack| stacks.contains(stack.as_str()));
            let is_short = file.skill.body.len() <= MAX_INLINE_BYTES;
            if suits && is_short {
                skills.inline.push(file.skill.clone());
            } else {
                skills.offered.push(file.skill.clone());
            }
        }
        let on_demand = agent.skills_on_demand.iter().filter_map(|name| self.get(name));
        let on_demand = on_demand.filter(|file| given.insert(&file.skill.name));
        skills.offered.extend(on_demand.map(|file| file.skill.clone()));
        skills.offered.extend(
            (self.0.iter().filter(|file| !file.is_for_user_only).map(|file| &file.skill))
                .filter(|skill| skill.folder.is_some() && !given.contains(&skill.name))
                .cloned(),
        );
        skills
    }
}

pub(in crate::config) fn is_skill_file(path: &Path) -> bool {
    source::name_of(path).eq_ignore_ascii_case("SKILL.md")
}

pub(in crate::config) fn open(
    path: &Path,
    warnings: &mut Vec<Problem>,
) -> Result<SkillFile, Problem> {
    read(&read_markdown(path)?, warnings)
}

/// Reads a skill or a command. Neither needs a header, so a cloned repository could otherwise link
/// one to a private file.
pub(in crate::config) fn read_markdown(path: &Path) -> Result<Source, Problem> {
    let folder = path.parent().and_then(|folder| folder.canonicalize().ok()).unwrap_or_default();
    let is_fit = |real: &Path| {
        let top = up_to_git_top(&folder).pop();
        let is_at_home = top.is_some_and(|top| real.starts_with(top));
        let is_command = !is_skill_file(path) && real.iter().any(|part| part == "commands");
        is_skill_file(real) || source::has_extension(real, "md") && (is_at_home || is_command)
    };
    if path.canonicalize().is_ok_and(|real| !is_fit(&real)) {
        let hint = "link it to a SKILL.md, or to a Markdown file of the same repository";
        return Err(Problem::new(path, "this links to a file that is no skill or command", hint));
    }
    Source::read(path)
}

fn read(source: &Source, warnings: &mut Vec<Problem>) -> Result<SkillFile, Problem> {
    let header = Header::of(source);
    let body =
        header.as_ref().map_or(Ok(source.text.trim()), |header| header.body(source))?.to_owned();
    let text = |key| header.as_ref()?.text(key);
    let mut stacks = Vec::new();
    if let Some(field) = header.as_ref().and_then(|header| header.get("stack")) {
        stacks = field
            .names()
            .unwrap_or_else(|| vec![field.raw.clone()])
            .iter()
            .map(|name| name.to_lowercase())
            .collect();
        for stack in stacks.iter().filter(|stack| !STACKS.contains(&stack.as_str())) {
            warnings.push(source.problem(
                field.line,
                format!("unknown stack `{stack}`"),
                suggest(stack, STACKS),
            ));
        }
    }
    warnings.extend(source.encoding_problem());
    let folder = source.path.parent().unwrap_or(&source.path);
    let folder_name = source::name_of(folder).into_owned();
    let skill = Skill {
        name: text("name").unwrap_or_else(|| folder_name.clone()),
        description: text("description"),
        body,
        folder: (!source.built_in)
            .then(|| folder.canonicalize().unwrap_or_else(|_| folder.to_owned())),
    };
    let is_for_user_only = text("disablemodelinvocation").is_some_and(|value| value == "true");
    let is_for_model_only = text("userinvocable").is_some_and(|value| value == "false");
    Ok(SkillFile {
        skill: Arc::new(skill),
        folder_name,
        stacks,
        is_for_user_only,
        is_for_model_only,
    })
}
