//! `learnd inspect`

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use serde_json::json;

use super::offline::{describe, load_model, printable};

/// Show a model file's spec, counts, quality and sparsity
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  learnd inspect clicks.learnd\n  learnd inspect clicks.learnd --weights > weights.csv"
)]
pub struct Args {
    /// A model file, from `learnd train` or from a snapshot
    model: PathBuf,
    /// Print JSON
    #[arg(long, conflicts_with = "weights")]
    json: bool,
    /// Print the index and the weight of each cell whose weight is not zero, as CSV
    #[arg(long)]
    weights: bool,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let (model, mut out) = (load_model(&args.model)?, BufWriter::new(io::stdout().lock()));
    if args.weights {
        writeln!(out, "index,weight")?;
        model.learner().for_each_weight(&mut |index, weight| writeln!(out, "{index},{weight:?}"))?;
        return Ok(out.flush()?);
    }
    let mut nonzero = 0u64;
    model.learner().for_each_weight(&mut |_, _| {
        nonzero += 1;
        Ok(())
    })?;
    let (spec, quality, classes) = (model.spec(), model.quality(), model.classes());
    let (cells, classes) = (1u64 << spec.bits, json!(classes.spellings().collect::<Vec<_>>()));
    let (lifetime, recent, sparsity) =
        (quality.lifetime(spec.task), quality.recent(spec.task), 1.0 - nonzero as f64 / cells as f64);
    if args.json {
        let report = json!({
            "spec": spec,
            "examples": model.examples(),
            "classes": classes,
            "quality": {"lifetime": lifetime, "recent": recent},
            "cells": cells,
            "nonzero_weights": nonzero,
            "sparsity": sparsity,
        });
        writeln!(out, "{report}")?;
    } else {
        writeln!(out, "spec      {}", printable(&serde_json::to_string(spec)?))?;
        writeln!(out, "examples  {}", model.examples())?;
        writeln!(out, "classes   {}", printable(&classes.to_string()))?;
        writeln!(out, "lifetime  {}\nrecent    {}", describe(&lifetime), describe(&recent))?;
        writeln!(out, "weights   {nonzero} of {cells} are not zero (sparsity {:.2}%)", 100.0 * sparsity)?;
    }
    Ok(out.flush()?)
}
