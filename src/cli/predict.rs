//! `learnd predict`

use std::io::{self, IsTerminal, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;

use super::offline::{InputArgs, Reading, load_model};
use crate::formats::Decoded;
use crate::service::{AnswerOptions, write_predictions};

/// Print a model's answer to each example, as the server's /predict/stream would
#[derive(clap::Args)]
#[command(after_help = "Examples:
  learnd predict clicks.learnd new.csv --id request_id > answers.ndjson
  echo '{\"text\": \"free prize\"}' | learnd predict spam.learnd - --explain")]
pub struct Args {
    /// A model file, from `learnd train` or from a snapshot
    model: PathBuf,
    /// The files to read; - is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Keep only this many of the likeliest classes
    #[arg(long, value_name = "K")]
    top: Option<NonZeroUsize>,
    /// Add each feature's contribution
    #[arg(long)]
    explain: bool,
    #[command(flatten)]
    input: InputArgs,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let (model, mut reading) = (Arc::new(load_model(&args.model)?), Reading::new(args.input, &args.files)?);
    let (task, max_features, progress) = (model.spec().task, reading.limits.features, reading.progress.clone());
    let (shape, mut examples) = ((task, model.classes().outputs(task)), 0);
    let options = AnswerOptions { top: args.top.map(usize::from), explain: args.explain };
    if io::stdout().is_terminal() {
        progress.hide();
    }
    let predict = move |Decoded { mut batch, mut rejected, .. }| {
        rejected.extend(model.screen(&mut batch, false, max_features));
        rejected.sort_by_key(|rejection| rejection.line);
        (write_predictions(&model, &batch, &rejected, options), batch.len(), rejected)
    };
    let print = |(lines, count, rejected): (Vec<u8>, usize, _)| {
        io::stdout().write_all(&lines)?;
        examples += count as u64;
        progress.show(examples, String::new);
        Ok(rejected)
    };
    reading.read(&args.files, shape, |decoder| decoder.keeps_spellings = options.explain, predict, print).await?;
    progress.finish();
    reading.rejected.verdict()
}
