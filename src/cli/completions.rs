//! `completions` and `man`: the command line, described for a shell and for `man`.

use clap::CommandFactory as _;
use clap_complete::Shell;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, roman};

use super::{Cli, EXAMPLES, Error, Result, print_raw};
use crate::text::decode;

#[derive(clap::Args)]
pub struct Args {
    /// The shell to complete in
    shell: Shell,
}

pub(super) fn run(args: Args) -> Result {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "harness-tui", &mut script);
    // For bash, clap_complete spells the hyphen of our name in two ways, and then finds no command.
    print_raw(decode(&script).replace("harness__subcmd__tui", "harness__tui").as_bytes())
}

/// Prints a single manual page that includes each subcommand's help. clap_mangen alone would refer
/// to a separate page for each.
pub(super) fn man() -> Result {
    let mut program = Cli::command().disable_help_subcommand(true);
    program.build();
    let man = Man::new(program.clone());
    let mut page = Vec::new();
    let start = man.render_title(&mut page).and_then(|()| man.render_name_section(&mut page));
    page.extend(section("synopsis", "harness-tui [-C DIR] [--config FILE] [COMMAND]"));
    start
        .and_then(|()| man.render_options_section(&mut page))
        .map_err(|cause| Error::failed(format!("can't write the manual: {cause}")))?;
    page.extend(section("examples", EXAMPLES.trim_start_matches("Examples:\n")));
    for command in program.get_subcommands().filter(|command| !command.is_hide_set()) {
        let help = command.clone().term_width(72).render_help().to_string();
        let own = help.split("Global options:").next().unwrap_or_default().trim_end();
        page.extend(section(command.get_name(), own));
    }
    print_raw(&page)
}

fn section(title: &str, text: &str) -> Vec<u8> {
    let mut section = Roff::new();
    section.control("SH", [title.to_uppercase().as_str()]).control("nf", []);
    section.text([roman(text)]).control("fi", []).to_roff().into_bytes()
}
