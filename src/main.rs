fn main() -> std::process::ExitCode {
    harness_tui::cli::main()
}
