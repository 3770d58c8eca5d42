//! `learnd eval`

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::ensure;

use super::offline::{InputArgs, Reading, Scorecard, describe, load_model};
use crate::formats::Decoded;

/// Score a model on labelled files, without learning from them
#[derive(clap::Args)]
#[command(after_help = "Example:\n  learnd eval clicks.learnd later.csv --label clicked")]
pub struct Args {
    /// A model file, from `learnd train` or from a snapshot
    model: PathBuf,
    /// The files to read; - is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Print the main figures as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    input: InputArgs,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let (model, mut reading) = (Arc::new(load_model(&args.model)?), Reading::new(args.input, &args.files)?);
    let (task, max_features, progress) = (model.spec().task, reading.limits.features, reading.progress.clone());
    let (predictor, mut scorecard) = (model.clone(), Scorecard::default());
    let predict = move |mut decoded: Decoded| {
        decoded.rejected.extend(predictor.screen(&mut decoded.batch, true, max_features));
        (predictor.predict(&decoded.batch), decoded)
    };
    let shape = (task, model.classes().outputs(task));
    let score = |(answers, mut decoded): (_, Decoded)| {
        decoded.rejected.extend(scorecard.add(&model, &decoded.batch, &answers));
        progress.show(scorecard.examples, || describe(&scorecard.metrics(task)));
        Ok(decoded.rejected)
    };
    reading.read(&args.files, shape, |decoder| decoder.needs_label = true, predict, score).await?;
    progress.finish();
    ensure!(scorecard.examples > 0, "there is no labelled example to score");
    if let unknown @ 1.. = scorecard.unknown_labels {
        progress.note(&format!(
            "warning: {unknown} labels are not classes of the model, and count as wrong; check --label"
        ));
    }
    match args.json {
        true => writeln!(io::stdout(), "{}", serde_json::to_string(&scorecard.metrics(task))?)?,
        false => write!(io::stdout(), "{}", scorecard.report(&model))?,
    }
    reading.rejected.verdict()
}
