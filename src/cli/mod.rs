//! The command line: configuration, wiring, and one command in each file.

mod config;
mod demo;
mod eval;
mod inspect;
mod offline;
mod predict;
mod send;
mod serve;
mod train;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
pub use config::Config;

/// An online machine-learning server: send it raw events, get predictions.
#[derive(Parser)]
#[command(
    name = "learnd",
    version,
    after_help = "Examples:
  learnd serve
  learnd train history.csv --task binary --label clicked -o clicks.learnd
  learnd eval clicks.learnd later.csv --label clicked
  learnd send history.csv --label clicked --model clicks"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Serve(serve::Args),
    Demo(demo::Args),
    Train(train::Args),
    Eval(eval::Args),
    Predict(predict::Args),
    Send(send::Args),
    Inspect(inspect::Args),
    /// Print a script that completes learnd's commands in a shell
    #[command(after_help = "Example:\n  learnd completions bash > ~/.local/share/bash-completion/completions/learnd")]
    Completions {
        shell: clap_complete::Shell,
    },
}

async fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Serve(args) => serve::run(args).await,
        Command::Demo(args) => demo::run(args).await,
        Command::Train(args) => train::run(args).await,
        Command::Eval(args) => eval::run(args).await,
        Command::Predict(args) => predict::run(args).await,
        Command::Send(args) => send::run(&args),
        Command::Inspect(args) => inspect::run(&args),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "learnd", &mut script);
            Ok(io::stdout().write_all(&script)?)
        }
    }
}

fn runtime() -> io::Result<tokio::runtime::Runtime> {
    thread_local!(static SHORT_TURNS: () = crate::cpu::take_short_turns());
    // Only the threads that serve connections are ever unparked. Those for blocking work are not.
    tokio::runtime::Builder::new_multi_thread().enable_all().on_thread_unpark(|| SHORT_TURNS.with(|()| ())).build()
}

/// Runs the command that the arguments name.
pub fn main() -> ExitCode {
    let command = Cli::parse().command;
    let result = runtime().map_err(anyhow::Error::from).and_then(|runtime| {
        let result = runtime.block_on(run(command));
        // A thread may be blocked on a pipe or a client, and nothing depends on it any more.
        runtime.shutdown_background();
        result
    });
    match result {
        Ok(()) => ExitCode::SUCCESS,
        // The reader of a pipe, such as `head`, has all it wants.
        Err(error)
            if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            _ = writeln!(io::stderr(), "learnd: {error:#}");
            ExitCode::FAILURE
        }
    }
}
