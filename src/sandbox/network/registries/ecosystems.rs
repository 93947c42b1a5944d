//! Where each package manager keeps the addresses of its registries. No host is named here.

use super::fields::Field::{self, Json, Lines, Toml, Words};

/// The package managers that share a kind of package.
pub struct Ecosystem {
    /// A folder with one of these files uses the ecosystem. A name may have a `*`.
    pub markers: &'static [&'static str],
    /// Lockfiles and settings in any folder of the project.
    pub project_files: &'static [RegistryFiles],
    /// The user's own settings. A path is absolute, or starts with a variable.
    pub user_files: &'static [RegistryFiles],
    /// The variables that name registries, in lower case. A name may have a `*`.
    pub variables: &'static [&'static str],
    /// Where the user's files name a proxy.
    pub proxy: Option<Field>,
    pub probes: &'static [Probe],
}

/// Files of one format, and the fields of theirs that say where packages are downloaded from.
pub struct RegistryFiles {
    pub paths: &'static [&'static str],
    pub fields: &'static [Field],
}

/// A way to learn its registries from an installed program, which runs in an empty folder.
pub struct Probe {
    /// If this isn't empty, the project must also have one of these markers.
    pub only_with: &'static [&'static str],
    /// The first of these that is installed runs.
    pub commands: &'static [&'static [&'static str]],
    /// Files to write into the folder first, by path.
    pub files: &'static [(&'static str, &'static str)],
    /// Links to make in the folder, by path, and the user's files that they lead to.
    pub links: &'static [(&'static str, &'static str)],
    /// Variables to set. `{folder}` in a value stands for the folder.
    pub variables: &'static [(&'static str, &'static str)],
    pub method: ProbeMethod,
}

/// How a probe reveals the registries of its program.
pub enum ProbeMethod {
    /// The program prints its registries.
    Output(Field),
    /// The program downloads a small package, and runs nothing of it. This also finds a download
    /// host that differs from the index, and the defaults of a package manager that can't print
    /// them.
    Contacts,
}

pub const ECOSYSTEMS: [&Ecosystem; 7] = [&JAVASCRIPT, &PYTHON, &RUST, &GO, &MAVEN, &RUBY, &PHP];

const EMPTY_ECOSYSTEM: Ecosystem = Ecosystem {
    markers: &[],
    project_files: &[],
    user_files: &[],
    variables: &[],
    proxy: None,
    probes: &[],
};

const DOWNLOAD_PROBE: Probe = Probe {
    only_with: &[],
    commands: &[],
    files: &[],
    links: &[],
    variables: &[],
    method: ProbeMethod::Contacts,
};

const PRINT_PROBE: Probe = Probe { method: ProbeMethod::Output(Words), ..DOWNLOAD_PROBE };

const NPMRC: &[Field] = &[Lines(r#"^\s*"?(?:@[\w.-]+:)?registry"?[\s=]+(\S+)"#)];
const YARNRC: &[Field] = &[Lines(r"^\s*npmRegistryServer:\s*(\S+)")];
const BUNFIG: &[Field] = &[
    Toml("install.registry"),
    Toml("install.registry.url"),
    Toml("install.scopes.*"),
    Toml("install.scopes.*.url"),
];

const JAVASCRIPT: Ecosystem = Ecosystem {
    markers: &["package.json", "pnpm-lock.yaml", "yarn.lock", "bun.lock*"],
    project_files: &[
        RegistryFiles {
            paths: &["package-lock.json", "npm-shrinkwrap.json"],
            fields: &[Json("packages.*.resolved"), Json("dependencies.*.resolved")],
        },
        RegistryFiles {
            paths: &["pnpm-lock.yaml"],
            fields: &[Lines(r"^    resolution: \{.*\b(?:tarball|repo): ([^,}\s]+)")],
        },
        RegistryFiles {
            paths: &["yarn.lock"],
            fields: &[Lines(r"^  (?:resolved|resolution:) (\S+)")],
        },
        RegistryFiles {
            paths: &["bun.lock"],
            fields: &[Lines(r#"^    "[^"]+": \[("[^"]+", "[^"]*")"#)],
        },
        RegistryFiles { paths: &[".npmrc", ".yarnrc"], fields: NPMRC },
        RegistryFiles { paths: &[".yarnrc.yml"], fields: YARNRC },
        RegistryFiles { paths: &["bunfig.toml"], fields: BUNFIG },
    ],
    user_files: &[
        RegistryFiles {
            paths: &[
                "$NPM_CONFIG_USERCONFIG",
                "$npm_config_userconfig",
                "$HOME/.npmrc",
                "$HOME/.yarnrc",
                "$XDG_CONFIG_HOME/pnpm/rc",
            ],
            fields: NPMRC,
        },
        RegistryFiles { paths: &["$HOME/.yarnrc.yml"], fields: YARNRC },
        RegistryFiles {
            paths: &["$HOME/.bunfig.toml", "$XDG_CONFIG_HOME/.bunfig.toml"],
            fields: BUNFIG,
        },
    ],
    variables: &[
        "*npm_config_*registry",
        "yarn_registry",
        "yarn_npm_registry_server",
        "bun_config_registry",
        "corepack_npm_registry",
    ],
    proxy: Some(Lines(r#"^\s*(?:https-)?proxy\s*=\s*"?(\w+://[^\s"]+)"#)),
    probes: &[
        Probe { commands: &[&["npm", "config", "get", "registry"]], ..PRINT_PROBE },
        Probe {
            only_with: &["pnpm-lock.yaml"],
            commands: &[&["pnpm", "config", "get", "registry"]],
            ..PRINT_PROBE
        },
        // Yarn 1 and its successors have different names for the setting.
        Probe {
            only_with: &["yarn.lock"],
            commands: &[&["yarn", "config", "get", "registry"]],
            ..PRINT_PROBE
        },
        Probe {
            only_with: &["yarn.lock"],
            commands: &[&["yarn", "config", "get", "npmRegistryServer"]],
            ..PRINT_PROBE
        },
        Probe {
            only_with: &["bun.lock*"],
            commands: &[&["bun", "add", "--ignore-scripts", "ms"]],
            files: &[("package.json", "{}")],
            variables: &[("BUN_INSTALL_CACHE_DIR", "{folder}/cache")],
            ..DOWNLOAD_PROBE
        },
    ],
};

const UV: &[Field] = &[Toml("index.url"), Toml("index-url"), Toml("extra-index-url")];

const PYTHON: Ecosystem = Ecosystem {
    markers: &["pyproject.toml", "requirements*.txt", "setup.py", "setup.cfg", "Pipfile"],
    project_files: &[
        RegistryFiles {
            paths: &["uv.lock", "poetry.lock", "pdm.lock"],
            fields: &[
                Toml("package.source.*"),
                Toml("package.sdist.url"),
                Toml("package.wheels.url"),
                Toml("package.files.url"),
            ],
        },
        RegistryFiles { paths: &["Pipfile.lock"], fields: &[Json("_meta.sources.url")] },
        RegistryFiles {
            paths: &["requirements*.txt"],
            fields: &[
                Lines(r"^(?:-i|-f|-e|--(?:extra-)?index-url|--find-links)[\s=]+(\S+)"),
                Lines(r"^[\w.,\[\]-]+\s*@\s*(\S+)"),
            ],
        },
        RegistryFiles {
            paths: &["pyproject.toml"],
            fields: &[Toml("tool.uv.index.url"), Toml("tool.poetry.source.url")],
        },
        RegistryFiles { paths: &["uv.toml"], fields: UV },
    ],
    user_files: &[
        RegistryFiles {
            paths: &[
                "$PIP_CONFIG_FILE",
                "$XDG_CONFIG_HOME/pip/pip.conf",
                "$HOME/.pip/pip.conf",
                "$HOME/Library/Application Support/pip/pip.conf",
                "/etc/pip.conf",
            ],
            // A value goes on in the indented lines that follow.
            fields: &[Lines(r"^(?:extra[-_])?index[-_]url\s*[=:](.*(?:\n[ \t]+http.*)*)")],
        },
        RegistryFiles { paths: &["$UV_CONFIG_FILE", "$XDG_CONFIG_HOME/uv/uv.toml"], fields: UV },
    ],
    variables: &[
        "pip_*index_url",
        "uv_index",
        "uv_default_index",
        "uv_index_url",
        "uv_extra_index_url",
    ],
    proxy: Some(Lines(r"^proxy\s*[=:]\s*(\w+://\S+)")),
    probes: &[
        Probe {
            commands: &[
                &["pip3", "download", "--no-deps", "--only-binary=:all:", "six"],
                &["python3", "-m", "pip", "download", "--no-deps", "--only-binary=:all:", "six"],
            ],
            variables: &[
                ("PIP_NO_CACHE_DIR", "1"),
                ("PIP_RETRIES", "0"),
                ("PIP_NO_INPUT", "1"),
                ("PIP_REQUIRE_VIRTUALENV", "0"),
                ("PIP_DISABLE_PIP_VERSION_CHECK", "1"),
            ],
            ..DOWNLOAD_PROBE
        },
        Probe {
            commands: &[&["uv", "pip", "compile", "--only-binary=:all:", "requirements.in"]],
            files: &[("requirements.in", "six")],
            variables: &[
                ("UV_CACHE_DIR", "{folder}/cache"),
                ("UV_HTTP_RETRIES", "0"),
                ("UV_PYTHON_DOWNLOADS", "never"),
            ],
            ..DOWNLOAD_PROBE
        },
    ],
};

const CARGO_CONFIG: &[Field] = &[Toml("registries.*.index"), Toml("source.*.registry")];

const CARGO_MANIFEST: &str = r#"
    package = { name = "probe", version = "0.0.0", edition = "2021" }
    lib = { path = "lib.rs" }
    dependencies = { cfg-if = "1" }
    workspace = {}
"#;

const RUST: Ecosystem = Ecosystem {
    markers: &["Cargo.toml"],
    project_files: &[
        // A `registry+` source is only the registry's name. For crates.io that is a URL on a code
        // host, which Cargo never contacts.
        RegistryFiles {
            paths: &["Cargo.lock"],
            fields: &[Lines(r#"^source = "(?:sparse|git)\+(.+)""#)],
        },
        RegistryFiles { paths: &[".cargo/config.toml"], fields: CARGO_CONFIG },
    ],
    user_files: &[RegistryFiles {
        paths: &["$CARGO_HOME/config.toml", "$CARGO_HOME/config"],
        fields: CARGO_CONFIG,
    }],
    variables: &["cargo_registries_*_index"],
    proxy: Some(Toml("http.proxy")),
    probes: &[Probe {
        commands: &[&["cargo", "fetch"]],
        files: &[("Cargo.toml", CARGO_MANIFEST), ("lib.rs", "")],
        // Cargo's cache can't be moved apart from its settings.
        links: &[
            ("home/config.toml", "$CARGO_HOME/config.toml"),
            ("home/config", "$CARGO_HOME/config"),
            ("home/credentials.toml", "$CARGO_HOME/credentials.toml"),
        ],
        variables: &[
            ("CARGO_HOME", "{folder}/home"),
            ("CARGO_NET_RETRY", "0"),
            ("RUSTUP_AUTO_INSTALL", "0"),
        ],
        ..DOWNLOAD_PROBE
    }],
};

const GO: Ecosystem = Ecosystem {
    markers: &["go.mod"],
    user_files: &[RegistryFiles {
        paths: &["$XDG_CONFIG_HOME/go/env", "$HOME/Library/Application Support/go/env"],
        fields: &[Lines("^GOPROXY=(.+)")],
    }],
    variables: &["goproxy"],
    probes: &[Probe { commands: &[&["go", "env", "GOPROXY", "GOSUMDB"]], ..PRINT_PROBE }],
    ..EMPTY_ECOSYSTEM
};

const MAVEN_REPOSITORIES: &[Field] =
    &[Lines(r"<(?:mirror|repository|pluginRepository)>(?:\s*<\w+>[^<]*</\w+>)*?\s*<url>([^<]+)")];

const MAVEN_PROJECT: &str = "<project><modelVersion>4.0.0</modelVersion><groupId>probe</groupId>\
    <artifactId>probe</artifactId><version>0</version><packaging>pom</packaging></project>";

const MAVEN: Ecosystem = Ecosystem {
    markers: &["pom.xml"],
    user_files: &[RegistryFiles { paths: &["$HOME/.m2/settings.xml"], fields: MAVEN_REPOSITORIES }],
    probes: &[Probe {
        commands: &[&["mvn", "--offline", "--batch-mode", "-X", "validate"]],
        files: &[("pom.xml", MAVEN_PROJECT)],
        method: ProbeMethod::Output(Lines(r"^\[DEBUG\] Repositories \(\w+\)\s*: (.+)")),
        ..DOWNLOAD_PROBE
    }],
    ..EMPTY_ECOSYSTEM
};

const RUBY: Ecosystem = Ecosystem {
    markers: &["Gemfile"],
    project_files: &[RegistryFiles {
        paths: &["Gemfile.lock"],
        fields: &[Lines(r"^  remote: (\S+)")],
    }],
    ..EMPTY_ECOSYSTEM
};

const PHP: Ecosystem = Ecosystem {
    markers: &["composer.json"],
    project_files: &[RegistryFiles {
        paths: &["composer.lock"],
        fields: &[Json("packages.dist.url"), Json("packages-dev.dist.url")],
    }],
    ..EMPTY_ECOSYSTEM
};
