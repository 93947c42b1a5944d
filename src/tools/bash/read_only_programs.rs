//! The programs that only read, and the options with which that stays true.
//!
//! The lists name the allowed options and never the forbidden ones, because programs accept
//! abbreviations and gain new options.

/// What a program does with its operands.
#[derive(Clone, Copy, PartialEq)]
pub enum Operands {
    /// The operands are not paths.
    Text,
    /// The program shows the names or sizes of the files.
    Names,
    /// The program shows the content of the files.
    Files,
    /// The first operand is a pattern, unless `-e` gives one. The others are files.
    Searched,
}

/// A program that only reads, as long as it has none but the listed options.
pub struct ReadOnlyProgram {
    pub operands: Operands,
    /// The short options, in getopt's notation. A letter with `:` takes a value, which is never a
    /// path.
    short: &'static str,
    /// The long options. One that ends in `=` needs a value, and any may have one attached.
    long: &'static [&'static str],
}

/// A command's arguments, split into options and operands.
#[derive(Default)]
pub struct Arguments<'a> {
    /// Each option's name, without dashes, and its value.
    pub options: Vec<(&'a str, &'a str)>,
    pub operands: Vec<&'a str>,
    /// The values of options that follow an operand. The programs of macOS treat them as operands.
    pub late_values: Vec<&'a str>,
    /// The first option that is not known to be harmless.
    pub unknown: Option<&'a str>,
}

const GREP: &[&str] = &[
    "after-context=",
    "before-context=",
    "binary-files=",
    "color",
    "colour",
    "context=",
    "count",
    "exclude=",
    "exclude-dir=",
    "extended-regexp",
    "files-with-matches",
    "files-without-match",
    "fixed-strings",
    "ignore-case",
    "include=",
    "invert-match",
    "line-buffered",
    "line-number",
    "line-regexp",
    "max-count=",
    "no-filename",
    "no-messages",
    "only-matching",
    "perl-regexp",
    "quiet",
    "recursive",
    "regexp=",
    "with-filename",
    "word-regexp",
];
const RG: &[&str] = &[
    "after-context=",
    "before-context=",
    "case-sensitive",
    "color=",
    "column",
    "context=",
    "count",
    "count-matches",
    "files",
    "files-with-matches",
    "files-without-match",
    "fixed-strings",
    "glob=",
    "heading",
    "hidden",
    "iglob=",
    "ignore-case",
    "invert-match",
    "json",
    "line-number",
    "max-columns=",
    "max-count=",
    "max-depth=",
    "multiline",
    "no-filename",
    "no-heading",
    "no-ignore",
    "no-line-number",
    "only-matching",
    "pcre2",
    "quiet",
    "regexp=",
    "smart-case",
    "sort=",
    "stats",
    "type=",
    "type-not=",
    "vimgrep",
    "with-filename",
    "word-regexp",
];
const GIT_HISTORY: &[&str] = &[
    "abbrev",
    "abbrev-commit",
    "after",
    "all",
    "author",
    "before",
    "branches",
    "cached",
    "check",
    "color",
    "compact-summary",
    "count",
    "date",
    "decorate",
    "diff-filter",
    "exit-code",
    "find-renames",
    "first-parent",
    "follow",
    "format",
    "graph",
    "grep",
    "ignore-all-space",
    "ignore-space-change",
    "left-right",
    "max-count",
    "merge-base",
    "merges",
    "name-only",
    "name-status",
    "no-color",
    "no-decorate",
    "no-ext-diff",
    "no-merges",
    "no-patch",
    "no-renames",
    "numstat",
    "oneline",
    "patch",
    "pretty",
    "quiet",
    "raw",
    "relative",
    "remotes",
    "reverse",
    "shortstat",
    "since",
    "skip",
    "staged",
    "stat",
    "summary",
    "tags",
    "unified",
    "until",
    "word-diff",
];

/// The tests and actions of `find` that neither write, run nor follow links.
const FIND_BARE: &[&str] = &[
    "!",
    "(",
    ")",
    "-a",
    "-and",
    "-depth",
    "-empty",
    "-executable",
    "-false",
    "-ls",
    "-not",
    "-o",
    "-or",
    "-print",
    "-print0",
    "-prune",
    "-quit",
    "-readable",
    "-true",
    "-xdev",
];
/// The harmless tests and actions of `find` that take a value.
const FIND_VALUED: &[&str] = &[
    "-iname",
    "-ipath",
    "-iregex",
    "-maxdepth",
    "-mindepth",
    "-mmin",
    "-mtime",
    "-name",
    "-path",
    "-perm",
    "-printf",
    "-regex",
    "-regextype",
    "-size",
    "-type",
    "-wholename",
];

impl ReadOnlyProgram {
    pub fn of(program: &str) -> Option<Self> {
        use Operands::{Files, Names, Searched, Text};
        let (operands, short, long): (_, _, &[&str]) = match program {
            "basename" | "dirname" | "false" | "true" => (Text, "", &[]),
            "pwd" => (Text, "LP", &[]),
            "tr" => (Text, "cds", &[]),
            "which" => (Text, "a", &[]),
            "ls" => (
                Names,
                "aAdFGhilnprRsStu",
                &["all", "almost-all", "color", "group-directories-first"],
            ),
            "du" => (Names, "achkmsd:", &["max-depth="]),
            "tree" => (Names, "adfFiI:L:P:", &["dirsfirst", "gitignore", "noreport"]),
            "wc" => (Names, "clLmw", &["bytes", "chars", "lines", "words"]),
            "cat" => (Files, "AbeEnstTv", &["number"]),
            "head" | "tail" => (Files, "qvc:n:", &["bytes=", "lines="]),
            "nl" => (Files, "b:w:", &[]),
            "cut" => (Files, "sb:c:d:f:", &[]),
            "sort" => (Files, "bdfghMnrsuVk:t:", &["numeric-sort", "reverse", "unique"]),
            "uniq" => (Files, "cdiu", &["count"]),
            "cmp" => (Files, "ls", &[]),
            "diff" => (Files, "bBiqsuwyU:", &["brief", "color", "unified"]),
            "sed" => (Searched, "n", &[]),
            "grep" | "egrep" | "fgrep" => (Searched, "acEFGhHiIlLnoPqrsvwxA:B:C:e:m:", GREP),
            "rg" => (Searched, "acFHiIlnNoPqsSuUvwxA:B:C:e:g:m:M:t:T:", RG),
            _ => return None,
        };
        Some(Self { operands, short, long })
    }

    pub fn of_git(subcommand: &str) -> Option<Self> {
        use Operands::{Files, Names, Text};
        let (operands, short, long): (_, _, &[&str]) = match subcommand {
            "diff" | "log" | "show" | "rev-list" => (Files, "bipqsuwMRUG:n:S:", GIT_HISTORY),
            "blame" => (Files, "elswL:", &["date", "line-porcelain", "porcelain"]),
            "status" => {
                (Names, "bsuzanol", &["branch", "ignored", "porcelain", "short", "untracked-files"])
            }
            "shortlog" => (Names, "ens", &["all", "no-merges", "since"]),
            "ls-files" => {
                (Names, "cdmosz", &["cached", "deleted", "exclude-standard", "modified", "others"])
            }
            "ls-tree" => (Names, "dlrt", &["name-only"]),
            "merge-base" => (Names, "", &["is-ancestor"]),
            "describe" => (Names, "", &["abbrev", "always", "tags"]),
            "rev-parse" => (
                Names,
                "q",
                &["abbrev-ref", "is-inside-work-tree", "short", "show-toplevel", "verify"],
            ),
            // With an operand, these would make a branch or a tag.
            "branch" | "tag" => (Text, "arv", &["all", "list", "remotes", "show-current", "sort"]),
            _ => return None,
        };
        Some(Self { operands, short, long })
    }

    pub fn parse_arguments<'a>(&self, args: &[&'a str]) -> Arguments<'a> {
        let mut arguments = Arguments::default();
        let mut args = args.iter().copied();
        while let Some(arg) = args.next() {
            if arg == "--" {
                arguments.operands.extend(args);
                break;
            }
            let mut awaits_value = None;
            if let Some(long) = arg.strip_prefix("--") {
                let (name, value) = long.split_once('=').unwrap_or((long, ""));
                let is_valued = self.long.contains(&format!("{name}=").as_str());
                if !is_valued && !self.long.contains(&name) {
                    arguments.unknown.get_or_insert(arg);
                } else if is_valued && name == long {
                    awaits_value = Some(name);
                } else {
                    arguments.options.push((name, value));
                }
            } else if let Some(cluster) = arg.strip_prefix('-').filter(|rest| !rest.is_empty()) {
                for (at, letter) in cluster.match_indices(|c: char| !c.is_ascii_digit()) {
                    let value = &cluster[at + letter.len()..];
                    if letter == ":" || !self.short.contains(letter) {
                        arguments.unknown.get_or_insert(arg);
                    } else if !self.short.contains(&format!("{letter}:")) {
                        arguments.options.push((letter, ""));
                        continue;
                    } else if value.is_empty() {
                        awaits_value = Some(letter);
                    } else {
                        arguments.options.push((letter, value));
                    }
                    break;
                }
            } else {
                arguments.operands.push(arg);
            }
            if let Some(name) = awaits_value {
                let value = args.next().unwrap_or_default();
                if !arguments.operands.is_empty() {
                    arguments.late_values.push(value);
                }
                arguments.options.push((name, value));
            }
        }
        arguments
    }
}

impl<'a> Arguments<'a> {
    /// Parses the arguments of `find`, which has a syntax of its own: paths, then an expression.
    pub fn of_find(args: &[&'a str]) -> Self {
        let paths = args.iter().take_while(|arg| !arg.starts_with('-') && !FIND_BARE.contains(arg));
        let mut arguments = Self { operands: paths.copied().collect(), ..Self::default() };
        let mut expression = args[arguments.operands.len()..].iter();
        while let Some(word) = expression.next() {
            if FIND_VALUED.contains(word) {
                expression.next();
            } else if !FIND_BARE.contains(word) {
                arguments.unknown.get_or_insert(word);
            }
        }
        arguments
    }

    /// Whether any of these options is given.
    pub fn has(&self, names: &[&str]) -> bool {
        self.options.iter().any(|(name, _)| names.contains(name))
    }

    pub fn values(&self, wanted: &str) -> Vec<&'a str> {
        self.options.iter().filter(|(name, _)| *name == wanted).map(|(_, value)| *value).collect()
    }
}
