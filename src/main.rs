use std::process::ExitCode;

fn main() -> ExitCode {
    soundwood::cli::main(std::env::args_os(), None).into()
}
