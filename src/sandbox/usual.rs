//! Where keys are usually kept, and where builds and tests usually write.

use std::path::{Path, PathBuf};
use std::{env, fs};

/// From the home folder. A shell's files are here because that is where keys are exported.
pub const KEYS: &str = ".ssh .gnupg .aws .azure .config/gcloud .config/gh .kube .git-credentials \
    .cargo/credentials.toml .pypirc .local/share/keyrings \
    .claude.json .claude/.credentials.json .claude/settings.json .codex/auth.json \
    .codex/config.toml .gemini/.env .gemini/oauth_creds.json .local/share/opencode/auth.json \
    .bashrc .bash_profile .bash_history .profile .zshrc .zshenv .zprofile .zsh_history .config/fish";

/// Devices, and the sockets of name services and local databases.
pub const SYSTEM: &str = "/dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty /dev/ptmx \
    /dev/pts /dev/shm /run/nscd/socket /run/systemd/resolve/io.systemd.Resolve \
    /run/systemd/userdb /var/lib/sss/pipes/nss /run/postgresql /run/mysqld/mysqld.sock";

/// A program, the variable that moves its cache, and the cache's usual place.
///
/// Not the whole of `~/.cache`, from which shells and git hooks run code.
const CACHES: [(&str, &str, &str); 23] = [
    ("cargo", "", "$CARGO_HOME/registry"),
    ("cargo", "", "$CARGO_HOME/git"),
    ("npm", "npm_config_cache", "$HOME/.npm"),
    ("npm", "", "$XDG_CACHE_HOME/node-gyp"),
    ("corepack", "COREPACK_HOME", "$XDG_CACHE_HOME/node/corepack"),
    ("pnpm", "", "$XDG_CACHE_HOME/pnpm"),
    ("pnpm", "", "$XDG_DATA_HOME/pnpm/store"),
    ("yarn", "YARN_CACHE_FOLDER", "$XDG_CACHE_HOME/yarn"),
    ("yarn", "", "$HOME/.yarn/berry"),
    ("bun", "BUN_INSTALL_CACHE_DIR", "$HOME/.bun/install/cache"),
    ("deno", "DENO_DIR", "$XDG_CACHE_HOME/deno"),
    ("python3", "PIP_CACHE_DIR", "$XDG_CACHE_HOME/pip"),
    ("uv", "UV_CACHE_DIR", "$XDG_CACHE_HOME/uv"),
    ("poetry", "POETRY_CACHE_DIR", "$XDG_CACHE_HOME/pypoetry"),
    ("go", "GOCACHE", "$XDG_CACHE_HOME/go-build"),
    ("go", "GOMODCACHE", "$GOPATH/pkg/mod"),
    ("go", "", "$GOPATH/pkg/sumdb"),
    ("mvn", "", "$HOME/.m2/repository"),
    ("dotnet", "NUGET_PACKAGES", "$HOME/.nuget/packages"),
    ("composer", "COMPOSER_CACHE_DIR", "$XDG_CACHE_HOME/composer"),
    ("zig", "ZIG_GLOBAL_CACHE_DIR", "$XDG_CACHE_HOME/zig"),
    ("ccache", "CCACHE_DIR", "$XDG_CACHE_HOME/ccache"),
    ("sccache", "SCCACHE_DIR", "$XDG_CACHE_HOME/sccache"),
];

/// Cargo's locks, without which parallel steps would trample each other's downloads.
const CARGO_LOCKS: [&str; 2] = [".package-cache", ".package-cache-mutate"];

/// What a variable stands for when it isn't set, from the home folder.
const DEFAULTS: [(&str, &str); 4] = [
    ("CARGO_HOME", ".cargo"),
    ("GOPATH", "go"),
    ("XDG_CACHE_HOME", ".cache"),
    ("XDG_DATA_HOME", ".local/share"),
];

/// Only what exists can be granted, so the caches of the installed programs are made here.
pub fn caches(home: &Path) -> Vec<PathBuf> {
    let base = |name: &str| match DEFAULTS.iter().find(|(known, _)| *known == name) {
        Some((_, usual)) => variable(name).unwrap_or_else(|| home.join(usual)),
        None => home.to_owned(),
    };
    let mut paths = Vec::new();
    for (program, moved, usual) in CACHES {
        let Some((name, rest)) = usual[1..].split_once('/') else { continue };
        let cache = variable(moved).unwrap_or_else(|| base(name).join(rest));
        if !cache.exists() && is_installed(program) {
            let _ = fs::create_dir_all(&cache);
        }
        paths.push(cache);
    }
    for lock in CARGO_LOCKS.map(|name| base("CARGO_HOME").join(name)) {
        let _ = fs::File::create_new(&lock);
        paths.push(lock);
    }
    paths.extend(variable("CARGO_TARGET_DIR").inspect(|target| drop(fs::create_dir_all(target))));
    paths
}

fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute())
}

fn is_installed(program: &str) -> bool {
    let path = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&path).any(|folder| folder.join(program).is_file())
}
