//! `learnd train`

mod candidates;
mod order;
mod specs;
mod stash;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, ensure};
use candidates::Candidates;
use fastrand::Rng;
use order::OrderWatch;
use specs::SpecArgs;
use stash::Stash;

use super::offline::{InputArgs, Reading, folder_of, save_model};
use crate::formats::Decoded;
use crate::model::{Model, Scoring};
use crate::record::Batch;

/// With --early-stop and no --passes.
const MOST_PASSES: u32 = 20;

/// Learn from files, and write a model that a server can import
#[derive(clap::Args)]
#[command(after_help = "Examples:
  learnd train history.csv --task binary --label clicked --ignore request_id -o clicks.learnd
  learnd train train.vw.gz --task binary --passes 5 --holdout 0.1 --early-stop -o model.learnd
  learnd train mail.ndjson --spec auto.json --spec arow.json --shuffle -o best.learnd
  sqlite3 -csv -header shop.db 'select * from sales' | learnd train - --format csv --task regression --label sold -o demand.learnd")]
pub struct Args {
    /// The files to read; - is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The model file to write. Temporary files go beside it
    #[arg(short, long, value_name = "MODEL")]
    output: PathBuf,
    /// Learn every row this many times [default: 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    passes: Option<u32>,
    /// Learn the rows in random order, anew in each pass
    #[arg(long)]
    shuffle: bool,
    /// The seed of --shuffle and --holdout
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Score each pass on this file
    #[arg(long, value_name = "FILE", group = "scored_on")]
    test: Option<PathBuf>,
    /// Score each pass on this share of the rows, which is never learned
    #[arg(long, value_name = "FRACTION", group = "scored_on", value_parser = fraction)]
    holdout: Option<f64>,
    /// Stop when a pass scores no better than the one before, and keep the best
    #[arg(long, requires = "scored_on")]
    early_stop: bool,
    #[command(flatten)]
    specs: SpecArgs,
    #[command(flatten)]
    input: InputArgs,
}

fn fraction(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|&share| share > 0.0 && share < 1.0).ok_or("use a number between 0 and 1, such as 0.1")
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let inputs: Vec<PathBuf> = args.files.iter().chain(&args.test).cloned().collect();
    let is_output = |input: &PathBuf| {
        input.canonicalize().is_ok_and(|input| args.output.canonicalize().is_ok_and(|output| input == output))
    };
    ensure!(
        !inputs.iter().any(is_output),
        "{} is an input, and would be overwritten by the model",
        args.output.display()
    );
    ensure!(!args.output.is_dir(), "{} is a directory; name the model file", args.output.display());
    let scratch =
        if args.output.starts_with("/dev") { std::env::temp_dir() } else { folder_of(&args.output).to_owned() };
    let new_stash = || Stash::new(&scratch).with_context(|| format!("cannot write in {}", scratch.display()));
    let (mut held_out, mut training) = (new_stash()?, new_stash()?);

    let mut reading = Reading::new(args.input.clone(), &inputs)?;
    let mut candidates =
        Candidates::new(args.specs.models()?, args.specs.class_limits(&reading.limits), reading.progress.clone())?;
    let (passes, task) = (args.passes.unwrap_or(if args.early_stop { MOST_PASSES } else { 1 }), candidates.task());
    let (models, max_features) = (candidates.models(), reading.limits.features);
    let screen = move |mut decoded: Decoded| {
        let screen = |model: &Arc<Model>| model.screen(&mut decoded.batch, true, max_features);
        decoded.rejected.extend(models.iter().flat_map(screen));
        decoded
    };
    if let Some(test) = &args.test {
        let same = |file: &PathBuf| {
            file == test || file.canonicalize().is_ok_and(|file| test.canonicalize().is_ok_and(|test| file == test))
        };
        ensure!(
            !args.files.iter().any(same),
            "--test is also a training file, so its score would mean nothing; use --holdout"
        );
        let keep = |decoded: Decoded| held_out.push(&decoded.batch).map(|()| decoded.rejected).map_err(Into::into);
        reading
            .read(std::slice::from_ref(test), (task, 1), |decoder| decoder.needs_label = true, screen.clone(), keep)
            .await?;
    }

    // Without --shuffle, the first pass learns as it reads.
    let (mut rng, mut order, mut has_weights) = (Rng::with_seed(args.seed), OrderWatch::default(), false);
    let take = |Decoded { mut batch, mut rejected, .. }| {
        if let Some(share) = args.holdout {
            held_out.push(&split_off(&mut batch, || rng.f64() < share))?;
        }
        rejected.extend(candidates.admit(&mut batch, !args.shuffle));
        order.watch(&batch, task);
        has_weights |= batch.rows().any(|row| row.weight() != 1.0);
        if args.shuffle || passes > 1 {
            training.push(&batch)?;
        }
        Ok(rejected)
    };
    reading.read(&args.files, (task, 1), |decoder| decoder.needs_label = true, screen, take).await?;
    ensure!(order.rows > 0, "there is no example to learn, so no model was written");
    ensure!(
        held_out.rows > 0 || (args.test.is_none() && args.holdout.is_none()),
        "there is no example to score the passes on"
    );
    if order.is_sorted() && !args.shuffle {
        reading
            .progress
            .note("warning: the input is sorted by its label, so the model will favour the last ones; add --shuffle");
    }
    if let Some(field) = args.input.weight.as_ref().filter(|_| !has_weights) {
        reading.progress.note(&format!("warning: every example has the weight 1; is \"{field}\" the right field?"));
    }
    for pass in 1..=passes {
        let learn = |batch: Batch| candidates.learn(&batch, if pass == 1 { Scoring::Fresh } else { Scoring::Skip });
        if args.shuffle {
            training.for_each_shuffled(&mut rng, learn)?;
        } else if pass > 1 {
            training.for_each(learn)?;
        }
        if !candidates.end_pass(pass, &mut held_out, args.early_stop)? {
            break;
        }
    }
    reading.progress.finish();
    save_model(&candidates.best()?, &args.output)?;
    reading.rejected.verdict().context("the model was written without some lines")
}

/// Moves the rows that `is_chosen` picks to a batch of their own.
fn split_off(batch: &mut Batch, mut is_chosen: impl FnMut() -> bool) -> Batch {
    let (choices, mut chosen) = ((0..batch.len()).map(|_| is_chosen()).collect::<Vec<_>>(), batch.clone());
    for (half, wanted) in [(&mut chosen, true), (batch, false)] {
        let mut choices = choices.iter();
        half.retain(|_| choices.next() == Some(&wanted));
    }
    chosen
}
