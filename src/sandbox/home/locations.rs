//! Where development tools keep their programs, caches, settings and logins.

use std::env;
use std::path::{Path, PathBuf};

/// The location of a development tool's file or folder.
#[derive(Clone, Copy, Debug)]
pub(in crate::sandbox) struct ToolPath {
    /// The environment variable that overrides the location, if there is one.
    pub variable: Option<&'static str>,
    /// The default location, relative to the home folder unless it is absolute.
    pub default_path: &'static str,
}

const fn at(usual: &'static str) -> ToolPath {
    ToolPath { variable: None, default_path: usual }
}

const fn moved_by(variable: &'static str, usual: &'static str) -> ToolPath {
    ToolPath { variable: Some(variable), default_path: usual }
}

/// The base folders. A variable that overrides one of them also moves every location inside it.
pub const BASES: &[ToolPath] = &[
    moved_by("CARGO_HOME", ".cargo"),
    moved_by("GOPATH", "go"),
    moved_by("GRADLE_USER_HOME", ".gradle"),
    moved_by("PNPM_HOME", ".local/share/pnpm"),
    moved_by("XDG_CACHE_HOME", ".cache"),
    moved_by("XDG_CONFIG_HOME", ".config"),
    moved_by("XDG_DATA_HOME", ".local/share"),
    moved_by("XDG_STATE_HOME", ".local/state"),
];

pub const PNPM_STORE: ToolPath = at(".local/share/pnpm/store");

/// Package caches. A command reads the user's caches, and what it writes goes to a private layer.
pub const CACHES: &[ToolPath] = &[
    at(".cargo/registry"),
    at(".cargo/git"),
    moved_by("npm_config_cache", ".npm"),
    at(".cache/node-gyp"),
    moved_by("COREPACK_HOME", ".cache/node/corepack"),
    at(".cache/pnpm"),
    PNPM_STORE,
    // pnpm installs the version that a project pins there.
    at(".local/share/pnpm/global"),
    moved_by("YARN_CACHE_FOLDER", ".cache/yarn"),
    at(".yarn/berry"),
    moved_by("BUN_INSTALL_CACHE_DIR", ".bun/install/cache"),
    moved_by("DENO_DIR", ".cache/deno"),
    moved_by("PLAYWRIGHT_BROWSERS_PATH", ".cache/ms-playwright"),
    moved_by("CYPRESS_CACHE_FOLDER", ".cache/Cypress"),
    at(".cache/puppeteer"),
    moved_by("PIP_CACHE_DIR", ".cache/pip"),
    moved_by("UV_CACHE_DIR", ".cache/uv"),
    moved_by("UV_PYTHON_INSTALL_DIR", ".local/share/uv/python"),
    moved_by("UV_TOOL_DIR", ".local/share/uv/tools"),
    moved_by("POETRY_CACHE_DIR", ".cache/pypoetry"),
    moved_by("PRE_COMMIT_HOME", ".cache/pre-commit"),
    at(".local/share/virtualenvs"),
    at(".local/share/hatch"),
    moved_by("GOCACHE", ".cache/go-build"),
    moved_by("GOMODCACHE", "go/pkg/mod"),
    at("go/pkg/sumdb"),
    at(".m2/repository"),
    at(".m2/wrapper"),
    at(".gradle/caches"),
    at(".gradle/wrapper"),
    moved_by("NUGET_PACKAGES", ".nuget/packages"),
    moved_by("COMPOSER_CACHE_DIR", ".cache/composer"),
    moved_by("ZIG_GLOBAL_CACHE_DIR", ".cache/zig"),
    moved_by("CCACHE_DIR", ".cache/ccache"),
    moved_by("SCCACHE_DIR", ".cache/sccache"),
];

/// The default paths of those caches that hold interpreters, browsers and build tools, and none of a
/// project's packages.
pub const TOOL_CACHES: &[&str] = &[
    ".cache/node-gyp",
    ".cache/node/corepack",
    ".local/share/pnpm/global",
    ".cache/ms-playwright",
    ".cache/Cypress",
    ".cache/puppeteer",
    ".local/share/uv/python",
    ".m2/wrapper",
    ".gradle/wrapper",
];

/// Folders that tools must be able to write to. A command gets private ones, and never sees the
/// user's folders, which may hold anything.
pub const SCRATCH: &[ToolPath] = &[
    at(".cache"),
    at(".gradle"),
    at(".bundle"),
    at(".config/hatch"),
    at(".local/state/pdm"),
    at(".local/state/pnpm"),
    at(".local/share/pnpm/.tools"),
    at("Library/Caches"),
];

/// Installed toolchains, beyond those that the `PATH` leads to.
pub const TOOLCHAINS: &[ToolPath] = &[
    at(".cargo/bin"),
    moved_by("RUSTUP_HOME", ".rustup"),
    moved_by("PYENV_ROOT", ".pyenv"),
    moved_by("NVM_DIR", ".nvm"),
    moved_by("FNM_DIR", ".local/share/fnm"),
    moved_by("VOLTA_HOME", ".volta"),
    moved_by("ASDF_DATA_DIR", ".asdf"),
    moved_by("MISE_DATA_DIR", ".local/share/mise"),
    moved_by("SDKMAN_DIR", ".sdkman"),
    moved_by("RBENV_ROOT", ".rbenv"),
    moved_by("OPAMROOT", ".opam"),
    at(".nodenv"),
    at(".rvm"),
    at(".ghcup"),
    at(".gem/ruby"),
    at(".local/share/gem/ruby"),
    at(".local/share/uv/python"),
    at(".local/share/pnpm/global"),
    at(".local/lib"),
    at("Library/Python"),
    at(".tool-versions"),
    at(".python-version"),
    at(".config/git/ignore"),
    at(".config/git/attributes"),
    at(".gitignore_global"),
];

/// The variables that name a toolchain's folder, or a list of folders with libraries.
pub const TOOLCHAIN_VARIABLES: &[&str] = &[
    "ANDROID_HOME",
    "CLASSPATH",
    "CONDA_PREFIX",
    "CPATH",
    "DOTNET_ROOT",
    "GEM_HOME",
    "GEM_PATH",
    "GOROOT",
    "JAVA_HOME",
    "LD_LIBRARY_PATH",
    "LIBRARY_PATH",
    "NODE_PATH",
    "PERL5LIB",
    "PKG_CONFIG_PATH",
    "PYTHONPATH",
    "VIRTUAL_ENV",
];

/// The settings of pnpm on Linux and on macOS.
pub const PNPM_SETTINGS: [&str; 2] = [".config/pnpm/rc", "Library/Preferences/pnpm/rc"];

/// Settings that name registries, and that may also hold their logins. A command gets copies
/// without the logins.
pub const SETTINGS: &[ToolPath] = &[
    moved_by("NPM_CONFIG_USERCONFIG", ".npmrc"),
    at(PNPM_SETTINGS[0]),
    at(PNPM_SETTINGS[1]),
    at(".yarnrc"),
    at(".yarnrc.yml"),
    at(".bunfig.toml"),
    moved_by("PIP_CONFIG_FILE", ".config/pip/pip.conf"),
    at(".pip/pip.conf"),
    at("Library/Application Support/pip/pip.conf"),
    moved_by("UV_CONFIG_FILE", ".config/uv/uv.toml"),
    at(".config/pypoetry/config.toml"),
    at(".condarc"),
    at(".cargo/config.toml"),
    at(".cargo/config"),
    at(".config/go/env"),
    at("Library/Application Support/go/env"),
    at(".m2/settings.xml"),
    at(".gradle/gradle.properties"),
    at(".gemrc"),
    at(".config/mise/config.toml"),
    at(".gitconfig"),
    at(".config/git/config"),
    at("/etc/pip.conf"),
    at("/etc/npmrc"),
    at("/etc/gitconfig"),
];

/// The files that hold nothing but the logins of registries. Only a trusted set-up reads them.
pub const LOGINS: &[ToolPath] = &[
    moved_by("NETRC", ".netrc"),
    at(".git-credentials"),
    at(".config/git/credentials"),
    at(".config/gh"),
    moved_by("GH_CONFIG_DIR", ".config/gh"),
    at(".cargo/credentials.toml"),
    at(".cargo/credentials"),
    at(".config/pypoetry/auth.toml"),
    at(".local/share/uv/credentials"),
    at(".bundle/config"),
    at(".gem/credentials"),
    at(".config/composer/auth.json"),
    at(".m2/settings-security.xml"),
    at(".nuget/NuGet"),
    at(".docker/config.json"),
];

/// Keys that stay hidden even if the user opens a folder above them, such as the whole home folder.
pub const KEYS: &[ToolPath] = &[
    at(".ssh"),
    at(".gnupg"),
    at(".aws"),
    at(".azure"),
    at(".config/gcloud"),
    at(".kube"),
    at(".pypirc"),
    at(".local/share/keyrings"),
    at(".local/share/kwalletd"),
    at("Library/Keychains"),
    at(".claude.json"),
    at(".claude/.credentials.json"),
    at(".claude/settings.json"),
    moved_by("CODEX_HOME", ".codex"),
    at(".gemini"),
    at(".local/share/opencode/auth.json"),
];

impl ToolPath {
    /// Returns the absolute path for this user, taking their environment variables into account.
    pub fn resolve(&self, home: &Path) -> PathBuf {
        let in_base = |base: &ToolPath| {
            let rest = Path::new(self.default_path).strip_prefix(base.default_path).ok()?;
            Some(base.overridden_path()?.components().chain(rest.components()).collect())
        };
        let moved = self.overridden_path().or_else(|| BASES.iter().find_map(in_base));
        moved.unwrap_or_else(|| home.join(self.default_path))
    }

    fn overridden_path(&self) -> Option<PathBuf> {
        env::split_paths(&env::var_os(self.variable?)?).next().filter(|path| path.is_absolute())
    }
}
