//! The models that are trained side by side, and how each has scored.

use std::sync::Arc;

use anyhow::ensure;

use super::stash::Stash;
use crate::cli::offline::{Progress, Scorecard, describe, printable};
use crate::features::covers;
use crate::learners::Task;
use crate::model::quality::Metrics;
use crate::model::{ClassLimits, FrozenModel, Model, Scoring};
use crate::record::{Batch, Rejection};

struct Candidate {
    name: String,
    model: Arc<Model>,
    /// The last score, or with --early-stop the best, with its pass and a copy of that model.
    score: Option<(Metrics, u32, Option<FrozenModel>)>,
    has_stopped: bool,
}

impl Candidate {
    fn loss(&self) -> f64 {
        self.score.as_ref().map_or(f64::INFINITY, |(metrics, ..)| metrics.0[0].1)
    }
}

pub struct Candidates {
    all: Vec<Candidate>,
    limits: ClassLimits,
    progress: Progress,
    examples: u64,
    /// The names in the specs that no field has matched yet.
    unmatched: Vec<String>,
}

impl Candidates {
    pub fn new(models: Vec<(String, Model)>, limits: ClassLimits, progress: Progress) -> anyhow::Result<Self> {
        let task = models[0].1.spec().task;
        ensure!(
            models.iter().all(|(_, model)| model.spec().task == task),
            "specs that are compared must have the same task"
        );
        let mut unmatched: Vec<_> =
            models.iter().flat_map(|(_, model)| model.spec().features.names().cloned()).collect();
        unmatched.sort();
        unmatched.dedup();
        let all = models.into_iter().map(|(name, model)| Candidate {
            name,
            model: Arc::new(model),
            score: None,
            has_stopped: false,
        });
        Ok(Self { all: all.collect(), limits, progress, examples: 0, unmatched })
    }

    pub fn task(&self) -> Task {
        self.all[0].model.spec().task
    }

    pub fn models(&self) -> Vec<Arc<Model>> {
        self.all.iter().map(|candidate| candidate.model.clone()).collect()
    }

    /// Takes the rows that are refused out of a batch that has just been read, and returns them.
    pub fn admit(&mut self, batch: &mut Batch, learns_now: bool) -> Vec<Rejection> {
        self.unmatched.retain(|name| !batch.fields().any(|field| covers(name, batch.field_name(field))));
        let mut rejected = Vec::new();
        for Candidate { model, .. } in &self.all {
            let admitted = model.admit(batch, 0..batch.len() as u32, self.limits, false);
            if learns_now {
                model.learn(batch, &admitted, Scoring::Fresh, false);
            }
            if !admitted.rejected.is_empty() {
                batch.retain(|row| admitted.rejected.binary_search_by_key(&row.line(), |it| it.line).is_err());
                rejected.extend(admitted.rejected);
            }
        }
        self.show(batch);
        rejected
    }

    /// Learns rows that have been admitted before.
    pub fn learn(&mut self, batch: &Batch, scoring: Scoring<'_>) {
        for Candidate { model, .. } in self.all.iter().filter(|candidate| !candidate.has_stopped) {
            model.learn(batch, &model.admit(batch, 0..batch.len() as u32, self.limits, false), scoring, false);
        }
        self.show(batch);
    }

    fn show(&mut self, batch: &Batch) {
        self.examples += batch.len() as u64;
        self.progress.show(self.examples, || describe(&self.all[0].model.quality().lifetime(self.task())));
    }

    /// Scores and reports a pass. Returns whether any model is still improving.
    pub fn end_pass(&mut self, pass: u32, held_out: &mut Stash, stops_early: bool) -> anyhow::Result<bool> {
        for name in self.unmatched.drain(..) {
            self.progress
                .note(&printable(&format!("warning: \"{name}\" matches no field of the input; check its spelling")));
        }
        let (task, is_comparing) = (self.task(), self.all.len() > 1);
        for candidate in self.all.iter_mut().filter(|candidate| !candidate.has_stopped) {
            let (model, mut scorecard) = (&candidate.model, Scorecard::default());
            held_out.for_each(|batch| drop(scorecard.add(model, &batch, &model.predict(&batch))))?;
            let (metrics, source) = match (held_out.rows, pass) {
                (1.., _) => (scorecard.metrics(task), "on held-out rows"),
                (0, _) => (model.quality().lifetime(task), "on each row before it was first learned"),
            };
            let name = if is_comparing { format!("{}: ", candidate.name) } else { String::new() };
            let figures = if held_out.rows > 0 || pass == 1 {
                format!("; {source}: {}", describe(&metrics))
            } else {
                String::new()
            };
            self.progress.print(&format!("{name}pass {pass}: {} examples learned{figures}", model.examples()));
            candidate.has_stopped = stops_early && metrics.0[0].1 >= candidate.loss();
            if !candidate.has_stopped {
                candidate.score = Some((metrics, pass, stops_early.then(|| model.freeze()).transpose()?));
            }
        }
        Ok(self.all.iter().any(|candidate| !candidate.has_stopped))
    }

    /// Ranks the models, and returns the best.
    pub fn best(mut self) -> anyhow::Result<FrozenModel> {
        self.all.sort_by(|a, b| a.loss().total_cmp(&b.loss()));
        for (rank, candidate) in (1..).zip(&self.all) {
            if candidate.model.diverged() > 0 {
                self.progress.note(&format!(
                    "warning: {} diverged and was kept finite; lower learning_rate, or use auto",
                    candidate.name
                ));
            }
            if let Some((metrics, pass, _)) =
                candidate.score.as_ref().filter(|_| self.all.len() > 1 || candidate.has_stopped)
            {
                let kept = if rank == 1 { "  (kept)" } else { "" };
                self.progress.print(&format!(
                    "{rank}. {} after pass {pass}: {}{kept}",
                    candidate.name,
                    describe(metrics)
                ));
            }
        }
        let best = self.all.swap_remove(0);
        Ok(best.score.and_then(|(.., copy)| copy).map_or_else(|| best.model.freeze(), Ok)?)
    }
}
