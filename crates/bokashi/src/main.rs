//! bokashi: masking and access control as code.

mod cli;
mod jobs;

fn main() -> std::process::ExitCode {
    cli::run()
}
