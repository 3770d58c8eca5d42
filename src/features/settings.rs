//! The `features` part of a spec, and what it means for each field of a batch.

use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

use crate::record::{Batch, FieldId};

const MAX_NGRAMS: u8 = 5;
const MAX_CROSSED_NAMES: usize = u128::BITS as usize;
const MAX_NAMES: usize = 1000;

/// How values become cell values.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Numbers {
    /// Scaled, binned and weighted by the model's statistics.
    #[default]
    Auto,
    /// As they are, as in the textbook rules.
    Raw,
}

/// Which fields are crossed.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(untagged, expecting = "expected \"all\", \"few\", or a list such as [[\"user\", \"ad\"]]")]
pub enum Cross {
    /// A rule that needs no names.
    Rule(CrossRule),
    /// Pairs and triples of fields or namespaces.
    Listed(Vec<Vec<String>>),
}

/// Crosses that are not listed.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum CrossRule {
    /// Every pair of fields but texts and vectors.
    All,
    /// Pairs of categories and numbers' bins, in examples with few fields.
    Few,
}

/// The `features` of a spec. A name stands for a field or for a whole namespace.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct FeatureSettings {
    /// How values become cell values.
    pub numbers: Numbers,
    /// The longest run of words that is a feature.
    pub ngrams: Option<u8>,
    /// Fields of which only the words count.
    pub text: Vec<String>,
    /// Fields of which only the exact value counts.
    pub categorical: Vec<String>,
    /// Fields that do not count.
    pub ignore: Vec<String>,
    /// Fields that also count in combination.
    pub cross: Option<Cross>,
}

/// Whether `name`, from a spec, is `field` or a namespace around it.
pub fn covers(name: &str, field: &str) -> bool {
    field.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

impl FeatureSettings {
    /// Fills in defaults, or says why the settings cannot work.
    pub fn complete(&mut self, crosses_by_default: bool) -> Result<(), String> {
        let ngrams = *self.ngrams.get_or_insert(if self.numbers == Numbers::Raw { 1 } else { 2 });
        if !(1..=MAX_NGRAMS).contains(&ngrams) {
            return Err(format!("features.ngrams must be from 1 to {MAX_NGRAMS}, not {ngrams}"));
        }
        if self.names().count() > MAX_NAMES {
            return Err(format!("features may list {MAX_NAMES} names; use namespaces for more"));
        }
        let usual = if crosses_by_default && self.numbers == Numbers::Auto {
            Cross::Rule(CrossRule::Few)
        } else {
            Cross::Listed(Vec::new())
        };
        let crosses = match self.cross.get_or_insert(usual) {
            Cross::Listed(crosses) => &mut crosses[..],
            Cross::Rule(_) => &mut [],
        };
        let lists = [&mut self.text, &mut self.categorical, &mut self.ignore];
        for name in lists.into_iter().chain(crosses).flatten() {
            *name = name.nfc().collect();
        }
        if let Some(cross) = self.crosses().iter().find(|cross| !(2..=3).contains(&cross.len())) {
            return Err(format!("features.cross takes pairs and triples of names, not {cross:?}"));
        }
        if self.crossed_names().len() > MAX_CROSSED_NAMES {
            return Err(format!("features.cross may use {MAX_CROSSED_NAMES} names; cross namespaces, or use \"all\""));
        }
        if let Some(name) = self.text.iter().find(|name| self.categorical.contains(name)) {
            return Err(format!("{name:?} is in both features.text and categorical; keep one"));
        }
        let mut used = self.text.iter().chain(&self.categorical).chain(self.crossed_names());
        match used.find(|name| self.ignore.iter().any(|ignored| covers(ignored, name))) {
            Some(name) => Err(format!("features.ignore drops {name:?}, which is also used; keep one")),
            None => Ok(()),
        }
    }

    /// Every name that the settings mention.
    pub fn names(&self) -> impl Iterator<Item = &String> {
        [&self.text, &self.categorical, &self.ignore].into_iter().chain(self.crosses()).flatten()
    }

    pub(super) fn crosses(&self) -> &[Vec<String>] {
        match &self.cross {
            Some(Cross::Listed(crosses)) => crosses,
            _ => &[],
        }
    }

    /// The distinct names in crosses. A name's position is its bit in [`FieldPlan::crossed_as`].
    pub(super) fn crossed_names(&self) -> Vec<&String> {
        let mut names: Vec<_> = self.crosses().iter().flatten().collect();
        names.sort();
        names.dedup();
        names
    }

    /// Looks each field of a batch up once, for all its rows.
    pub fn plan<'a>(&self, batch: &'a Batch) -> Plan<'a> {
        let crosses_all = self.cross == Some(Cross::Rule(CrossRule::All));
        if self.names().next().is_none() && !crosses_all {
            return Plan { batch, fields: Vec::new() };
        }
        let crossed = self.crossed_names();
        let plan_field = |field| {
            let field = batch.field_name(field);
            let lists = [
                (&self.text, Treatment::Text),
                (&self.categorical, Treatment::Categorical),
                (&self.ignore, Treatment::Ignore),
            ];
            // The longest name wins, so a field can be an exception in its namespace.
            let matches = lists.into_iter().flat_map(|(names, treatment)| {
                names.iter().filter(|name| covers(name, field)).map(move |name| (name.len(), treatment))
            });
            let treatment = matches.max_by_key(|found| found.0).unwrap_or_default().1;
            let bits = crossed.iter().enumerate().filter(|(_, name)| covers(name, field));
            let crossed_as = bits.fold(u128::from(crosses_all), |mask, (bit, _)| mask | 1 << bit);
            FieldPlan { treatment, crossed_as }
        };
        Plan { batch, fields: batch.fields().map(plan_field).collect() }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Treatment {
    #[default]
    ByValue,
    Text,
    Categorical,
    Ignore,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct FieldPlan {
    pub treatment: Treatment,
    /// A bit for each crossed name that covers the field.
    pub crossed_as: u128,
}

/// A batch, and how a model treats each of its fields.
pub struct Plan<'a> {
    /// The batch.
    pub batch: &'a Batch,
    /// Empty if the settings name no field.
    fields: Vec<FieldPlan>,
}

impl Plan<'_> {
    #[inline(always)]
    pub(super) fn field(&self, field: FieldId) -> FieldPlan {
        self.fields.get(field.index()).copied().unwrap_or_default()
    }

    /// Whether [`Self::is_plain`] is sure to hold for every field.
    #[inline(always)]
    pub(super) fn is_all_plain(&self) -> bool {
        self.fields.is_empty()
    }

    /// Whether a field is taken by its value, and is not crossed.
    #[inline(always)]
    pub(super) fn is_plain(&self, field: FieldId) -> bool {
        self.fields.get(field.index()).is_none_or(|it| it.treatment == Treatment::ByValue && it.crossed_as == 0)
    }

    /// Whether the model passes over a field.
    pub fn ignores(&self, field: FieldId) -> bool {
        self.field(field).treatment == Treatment::Ignore
    }
}
