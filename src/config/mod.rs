//! Finds, reads and validates settings, agents, skills, teams and instructions.
//!
//! [`Catalog`] is the entry point. It reports each problem with its file, its line and a hint. A
//! project's setting that could do harm has no effect until the user has trusted it, and anything
//! that the user has configured for another program but that is ignored here is listed as an
//! [`Omission`]. This module never starts a subprocess.

mod agents;
mod claude;
mod copy;
mod front_matter;
mod instructions;
mod locations;
mod problem;
mod sealed;
mod settings;
mod skills;
mod source;
mod teams;
mod toml_reader;
mod validate;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

pub use claude::commands::SlashCommand;
pub use claude::omissions::Omission;
pub use copy::copy_built_in;
pub use instructions::{InstructionFile, Instructions};
pub use locations::{Locations, ProjectMarker, up_to_git_top};
pub use problem::{Problem, Problems};
pub use sealed::Seal;
pub use settings::{
    BackendConfig, BackendDefaults, BackendKind, Billing, BillingModel, ClaudeSetup, Cluster,
    Config, ConsensusConfig, Credentials, DefaultServer, HostConfig, KindCapabilities,
    KindRegistry, KindSelector, Layer, McpServer, McpSource, McpTransport, OAuthClient, Origin,
    RegisteredKinds, SandboxConfig, SharedSettings, SshHost, Transport, UiConfig, Untrusted,
    WorkspaceConfig, is_credential_header, save,
};
pub use skills::registry::AgentSkills;
pub use skills::skill::Skill;
pub use source::BUILT_IN;
pub use teams::file::TeamFile;
pub use teams::resolved::ResolvedTeam;
pub use teams::schema::team_schema;

use crate::engine::Agent;
use agents::file::AgentFile;
use agents::registry::AgentRegistry;
use claude::files::ClaudeFiles;
use settings::ProjectServers;
use skills::registry::SkillRegistry;
use source::Source;

/// The name of the team that looks for a project's set-up and check commands. It isn't listed among
/// the teams.
pub const SETUP_TEAM: &str = "find-setup";

/// Everything that the user's files and the built-ins define, for one project.
pub struct Catalog {
    pub locations: Locations,
    /// Where the files are read from. It differs from `locations` if they are read from a copy of
    /// the project.
    file_locations: Locations,
    pub config: Config,
    config_file: Option<PathBuf>,
    untrusted: Option<Untrusted>,
    agent_registry: AgentRegistry,
    skill_registry: SkillRegistry,
    commands: BTreeMap<String, SlashCommand>,
    /// The folders of the enabled Claude Code plugins.
    plugin_roots: Vec<PathBuf>,
    omissions: Vec<Omission>,
    /// A broken team keeps its name, so that another doesn't run in its place.
    teams: BTreeMap<String, Result<TeamFile, Problems>>,
    stacks: OnceLock<BTreeSet<&'static str>>,
    warnings: Vec<Problem>,
    config_problems: Vec<Problem>,
}

impl Catalog {
    /// Loads the catalog. Only a problem in the config is an error. A bad agent, skill or team file
    /// is a warning, and doesn't affect the others.
    pub fn load(locations: Locations, config_file: Option<&Path>) -> Result<Self, Problems> {
        let catalog = Self::load_unchecked(locations, config_file);
        catalog.ensure_valid()?;
        Ok(catalog)
    }

    /// Loads the catalog even if its config has problems, for a run that may take its rules from
    /// another commit. Call [`Self::ensure_valid`] before using the config.
    pub fn load_unchecked(locations: Locations, config_file: Option<&Path>) -> Self {
        let (catalog, config_problems) = Self::read(locations.clone(), locations, config_file);
        Self { config_problems, ..catalog }
    }

    /// This catalog with the project's config, agents, skills, teams and instructions read from
    /// `copy`, such as a checkout of another commit. Any file of the repository that is named by
    /// its path is read from there too.
    pub fn read_from_copy(&self, copy: &Path) -> Self {
        let file_locations = Locations { project: copy.to_owned(), ..self.locations.clone() };
        let config_file = self
            .config_file
            .as_deref()
            .map(|file| self.locations.path_in_copy(&file_locations, file));
        let (config_file, missing) = match config_file.transpose() {
            Ok(config_file) => (config_file, None),
            Err(problem) => (None, Some(problem)),
        };
        let (catalog, mut config_problems) =
            Self::read(self.locations.clone(), file_locations, config_file.as_deref());
        config_problems.extend(missing);
        // `reload` reads the project itself, so it needs the original path of the `--config` file.
        Self { config_problems, config_file: self.config_file.clone(), ..catalog }
    }

    /// Fails if the config has problems.
    pub fn ensure_valid(&self) -> Result<(), Problems> {
        Problems::ok_if_none(self.config_problems.clone(), ())
    }

    /// Loads the catalog again from the project itself, even if this one was read from a copy.
    pub fn reload(&self) -> Result<Self, Problems> {
        let (locations, config_file) = (self.locations.clone(), self.config_file.as_deref());
        let catalog = match self.config.sandbox.seal.clone() {
            Some(seal) => Self::load_sealed(locations, config_file, seal),
            None => Self::load_unchecked(locations, config_file),
        };
        catalog.ensure_valid().map(|()| catalog)
    }

    /// The catalog as far as it can be read, and the problems of its config.
    fn read(
        locations: Locations,
        file_locations: Locations,
        config_file: Option<&Path>,
    ) -> (Self, Vec<Problem>) {
        let mut problems = Vec::new();
        let mut warnings = Vec::new();
        let mut omissions = Vec::new();
        let claude = ClaudeFiles::read(&file_locations, &mut omissions);
        let agent_registry = AgentRegistry::find(&file_locations, &claude.plugins, &mut warnings);
        let skill_registry = SkillRegistry::find(&file_locations, &claude.plugins, &mut warnings);
        let mut servers = ProjectServers::find(&file_locations, &claude, &mut omissions);
        let needing_trust = std::mem::take(&mut servers.needing_trust);
        let (mut config, untrusted) = settings::load(
            &locations,
            &file_locations,
            config_file,
            &agent_registry,
            needing_trust,
            &mut problems,
        );
        settings::adopt_from_claude(
            &mut config,
            &file_locations,
            &claude,
            &mut problems,
            &mut warnings,
        );
        let untrusted_servers_file = untrusted.as_ref().and_then(Untrusted::file_of_servers);
        settings::adopt_servers(
            &mut config,
            &claude,
            servers,
            untrusted_servers_file.is_none(),
            &mut omissions,
        );
        let why = "they are disabled until you run `harness-tui trust`";
        omissions
            .extend(untrusted_servers_file.map(|file| Omission::new("The MCP servers", file, why)));
        omissions.extend(claude::omissions::of_settings_and_plugins(&claude));
        let mut catalog = Self {
            commands: claude::commands::find(
                &file_locations,
                &claude.plugins,
                skill_registry.callable(),
                &mut omissions,
            ),
            plugin_roots: claude.plugins.iter().map(|plugin| plugin.root.clone()).collect(),
            omissions,
            agent_registry,
            skill_registry,
            teams: BTreeMap::new(),
            stacks: OnceLock::new(),
            warnings: Vec::new(),
            config_problems: Vec::new(),
            locations,
            file_locations,
            config,
            config_file: config_file.map(Path::to_owned),
            untrusted,
        };
        catalog.teams = catalog.find_teams(&mut warnings);
        warnings.extend(
            catalog.agent_registry.in_force().flat_map(|file| catalog.unresolved_references(file)),
        );
        warnings.extend(
            catalog
                .teams
                .values()
                .filter_map(|team| team.as_ref().err())
                .flat_map(|found| found.0.clone()),
        );
        warnings.sort_by(|a, b| (&a.file, a.line, &a.cause).cmp(&(&b.file, b.line, &b.cause)));
        warnings.dedup();
        catalog.warnings = warnings;
        (catalog, problems)
    }

    fn find_teams(
        &self,
        warnings: &mut Vec<Problem>,
    ) -> BTreeMap<String, Result<TeamFile, Problems>> {
        let is_team = |path: &Path| source::has_extension(path, "toml");
        let mut teams = BTreeMap::new();
        for folder in self.file_locations.folders("teams", &[]) {
            for path in source::walk(&folder.path, is_team, warnings) {
                teams
                    .entry(source::stem_of(&path))
                    .or_insert_with(|| teams::file::open(&path, self));
            }
        }
        for source in Source::built_ins(|path| is_team(path) && path.iter().count() == 1) {
            teams
                .entry(source::stem_of(&source.path))
                .or_insert_with(|| teams::file::read(&source, self));
        }
        teams
    }

    pub fn warnings(&self) -> &[Problem] {
        &self.warnings
    }

    /// The project's settings that were left out of `config`, because the user hasn't trusted them.
    pub fn untrusted(&self) -> Option<&Untrusted> {
        self.untrusted.as_ref()
    }

    /// The host of this name. The error says what to do, for the operator.
    pub fn host(&self, name: &str) -> Result<&HostConfig, String> {
        self.config.hosts.get(name).ok_or_else(|| {
            let hint = match self.untrusted().filter(|untrusted| untrusted.defines("hosts", name)) {
                Some(_) => {
                    "the project's config has it, so review that with `harness-tui trust`".into()
                }
                None if self.config.hosts.is_empty() => {
                    format!("add [hosts.{name}] to {}", self.locations.user_config().display())
                }
                None => problem::suggest(name, self.config.hosts.keys().map(String::as_str)),
            };
            format!("there is no host `{name}`; {hint}")
        })
    }

    /// The agents in force, by name.
    pub fn agents(&self) -> Vec<&Agent> {
        self.agent_registry.in_force().map(|file| &file.agent).collect()
    }

    /// Whether the built-in teams use a different agent of the same name instead of this one.
    pub fn is_replaced_in_built_in_teams(&self, agent: &Agent) -> bool {
        self.agent_registry.is_replaced_in_built_in_teams(agent)
    }

    /// The teams that a user can give a task to.
    pub fn teams(&self) -> Vec<&TeamFile> {
        self.teams.values().flatten().filter(|file| file.team.name != SETUP_TEAM).collect()
    }

    pub fn skills(&self) -> Vec<Arc<Skill>> {
        self.skill_registry.all().cloned().collect()
    }

    pub fn has_skill(&self, name: &str) -> bool {
        self.skill_registry.get(name).is_some()
    }

    /// `team` is a team's name, or a path: something with a `/`, or that ends in `.toml`.
    pub fn team(&self, team: &str) -> Result<TeamFile, Problems> {
        if team.contains('/') || source::has_extension(Path::new(team), "toml") {
            return teams::file::open(
                &self.locations.path_in_copy(&self.file_locations, Path::new(team))?,
                self,
            );
        }
        self.teams.get(team).cloned().unwrap_or_else(|| {
            let hint = problem::suggest(team, self.teams.keys().map(String::as_str));
            Err(Problem::new(team, "there is no team of this name", hint).into())
        })
    }

    /// The skills that go into an agent's prompt, and those that it can load.
    pub fn skills_for(&self, agent: &Agent) -> AgentSkills {
        self.skill_registry.for_agent(
            agent,
            self.stacks.get_or_init(|| skills::stack::detect(&self.file_locations.project)),
        )
    }

    /// The user's and the project's instruction files, as they are now.
    pub fn instructions(&self) -> Instructions {
        Instructions::gather(&self.file_locations)
    }

    /// The slash commands, by name.
    pub fn commands(&self) -> impl Iterator<Item = &SlashCommand> {
        self.commands.values()
    }

    /// The folders whose files a slash command may refer to: those of the skills that the user can
    /// call, and the roots of the enabled plugins. The paths are canonical, and each appears once.
    pub fn command_folders(&self) -> Vec<PathBuf> {
        let of_skills = self.skill_registry.callable().filter_map(|skill| skill.folder.clone());
        let of_plugins = self.plugin_roots.iter().filter_map(|root| root.canonicalize().ok());
        let folders: BTreeSet<_> = of_skills.chain(of_plugins).collect();
        folders.into_iter().collect()
    }

    /// If a task or a message calls a slash command, this adds the command's text below it. A
    /// plugin's command can be called without the plugin's name, if no other has the same name.
    pub fn expand_command(&self, text: String) -> String {
        let Some(call) = text.trim().strip_prefix('/') else { return text };
        let (name, arguments) = call.split_once(char::is_whitespace).unwrap_or((call, ""));
        let suffix = format!(":{name}");
        let by_suffix: Vec<_> =
            self.commands().filter(|command| command.name.ends_with(&suffix)).collect();
        match (self.commands.get(name), &by_suffix[..]) {
            (Some(command), _) | (None, &[command]) => {
                format!(
                    "/{call}\n\nThis command stands for:\n\n{}",
                    command.expand(arguments.trim())
                )
            }
            (None, _) => text,
        }
    }

    /// A notice for a text that begins like a slash command but names no known one.
    pub fn unknown_command(&self, text: &str) -> Option<String> {
        let name = text.trim().strip_prefix('/')?.split(char::is_whitespace).next()?;
        let is_path = name.is_empty() || name.contains(['/', '.']);
        if is_path || self.expand_command(text.to_owned()) != text {
            return None;
        }
        let nearest = crate::text::nearest(name, self.commands.keys().map(String::as_str));
        let hint = nearest.map(|name| format!("; did you mean `/{name}`?")).unwrap_or_default();
        Some(format!("there is no command `/{name}`, so the agents get it as plain text{hint}"))
    }

    /// Lists what the user has configured for other programs, such as Claude Code's hooks, that is
    /// ignored here or applies only to some backends.
    pub fn omissions(&self) -> Vec<Omission> {
        let mut all = self.omissions.clone();
        for file in self.agent_registry.in_force().filter(|file| file.agent.source != BUILT_IN) {
            all.extend(claude::omissions::of_agent(&file.agent, &file.ignored_keys));
        }
        all.extend(self.instructions().omissions);
        all.extend(claude::omissions::of_other_programs(&self.locations));
        let mut distinct = Vec::new();
        for omission in all {
            if !distinct.contains(&omission) {
                distinct.push(omission);
            }
        }
        distinct
    }

    /// A problem for each skill, backend, reflector or escalation agent that an agent's file names
    /// and nothing defines.
    fn unresolved_references(&self, file: &AgentFile) -> Vec<Problem> {
        self.skill_registry
            .missing(file)
            .into_iter()
            .chain(self.unknown_backend_of(file))
            .chain(self.missing_support_agents(file))
            .collect()
    }

    fn unknown_backend_of(&self, file: &AgentFile) -> Option<Problem> {
        self.unknown_backend(
            file.agent.backend.as_ref()?,
            Path::new(&file.agent.source),
            file.backend_line,
        )
    }

    fn unknown_backend(&self, name: &str, file: &Path, line: usize) -> Option<Problem> {
        let awaits_trust =
            self.untrusted().is_some_and(|untrusted| untrusted.defines("backends", name));
        (!self.config.backends.contains_key(name) && !awaits_trust).then(|| {
            let hint = problem::suggest(name, self.config.backends.keys().map(String::as_str));
            Problem::new(file, format!("unknown backend `{name}`"), hint).at(line)
        })
    }
}
