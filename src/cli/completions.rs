//! `completions` and `man`: the command line, described for a shell and for `man`.

use clap::CommandFactory as _;
use clap_complete::Shell;

use super::{Cli, Error, Result, print_raw};

#[derive(clap::Args)]
pub struct Args {
    /// The shell to complete in
    shell: Shell,
}

pub(super) fn run(args: Args) -> Result {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "harness-tui", &mut script);
    print_raw(&script)
}

/// One page, which ends with each command's own help.
pub(super) fn man() -> Result {
    let mut program = Cli::command().disable_help_subcommand(true);
    program.build();
    let mut page = Vec::new();
    clap_mangen::Man::new(program.clone())
        .render(&mut page)
        .map_err(|cause| Error::failed(format!("can't write the manual: {cause}")))?;
    for command in program.get_subcommands_mut().filter(|command| !command.is_hide_set()) {
        let help = command.clone().term_width(72).render_help().to_string();
        let own = help.split("Global options:").next().unwrap_or_default().trim_end();
        let mut section = clap_mangen::roff::Roff::new();
        section.control("SH", [command.get_name().to_uppercase().as_str()]).control("nf", []);
        section.text([clap_mangen::roff::roman(own)]).control("fi", []);
        page.extend(section.to_roff().bytes());
    }
    print_raw(&page)
}
