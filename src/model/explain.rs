//! Why a model gave an answer, in the request's own names.

use hashbrown::HashMap;
use serde::Serialize;

use super::Model;
use crate::features::{Examples, Expansion, Origin, Part};
use crate::record::Batch;

/// One cell of an example's hashed vector.
#[derive(Debug, Serialize)]
pub struct CellView {
    /// What the cell stands for. A number has several cells of one name.
    pub feature: String,
    /// Its place in the table.
    pub index: u32,
    /// The value that the example gives it.
    pub value: f64,
    /// What the score gains per unit of that value.
    pub weight: f64,
}

/// One feature's share of a score.
#[derive(Debug, Serialize)]
pub struct Contribution {
    /// The feature.
    pub feature: String,
    /// Its share.
    pub contribution: f64,
}

fn name(batch: &Batch, origin: &Origin) -> String {
    let name_part = |(field, part): &_| {
        let field = batch.field_name(*field);
        match part {
            Part::Quantity => field.to_owned(),
            Part::Position(position) => format!("{field}[{position}]"),
            Part::Tokens(tokens) => {
                let words: Vec<_> = tokens.iter().map(|&token| batch.spelling(token).unwrap_or("?")).collect();
                format!("{field}={}", words.join(" "))
            }
        }
    };
    let mut parts: Vec<String> = origin.iter().map(name_part).collect();
    parts.sort();
    if parts.is_empty() { "bias".to_owned() } else { parts.join(" × ") }
}

impl Model {
    /// The raw score of one output for a row, and the row's cells. The first is the bias.
    ///
    /// The batch must have been decoded with its spellings.
    pub fn cells(&self, batch: &Batch, row: usize, output: usize) -> (f64, Vec<CellView>) {
        let (mut expansion, mut examples) = (Expansion::<Origin>::default(), Examples::default());
        let plan = self.spec.features.plan(batch);
        expansion.expand(&self.expander, &self.statistics.read(), &plan, batch.row(row), &mut examples);
        let example = examples.get(0).expect("one row was expanded");
        let outputs = self.classes().outputs(self.spec.task).max(output + 1);
        let explanation = self.learner.explain(example, outputs, output);
        let cells = example.features().iter().zip(expansion.origins()).zip(explanation.weights);
        let cells = cells.map(|((feature, origin), weight)| CellView {
            feature: name(batch, origin),
            index: feature.index,
            value: feature.value.into(),
            weight,
        });
        (explanation.score, cells.collect())
    }

    /// The raw score of one output for a row, and the shares that add up to it, largest first.
    ///
    /// `bias` holds all that no feature causes: the intercept, an offset, a clamp.
    pub fn contributions(&self, batch: &Batch, row: usize, output: usize) -> (f64, Vec<Contribution>) {
        let (score, cells) = self.cells(batch, row, output);
        let (mut shares, mut bias) = (HashMap::<String, f64>::new(), score);
        for cell in cells.into_iter().skip(1) {
            *shares.entry(cell.feature).or_default() += cell.value * cell.weight;
            bias -= cell.value * cell.weight;
        }
        let shares = shares.into_iter().chain([("bias".to_owned(), bias)]);
        let mut shares: Vec<_> =
            shares.map(|(feature, share)| Contribution { feature, contribution: share + 0.0 }).collect();
        shares.sort_by(|a, b| b.contribution.abs().total_cmp(&a.contribution.abs()).then(a.feature.cmp(&b.feature)));
        (score, shares)
    }
}
