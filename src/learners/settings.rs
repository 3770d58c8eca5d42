//! The `learner` part of a spec: its defaults, what cannot work, and the rule that it names.

use std::io;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::auto::{Classifier, Regressor};
use super::driver::Driver;
use super::gradient::{Adaptive, Ftrl, Loss, Objective, OneVsRest, Schedule, Sgd};
use super::margin::{Arow, Cw, MarginTasks, Pa, Scw, Slack};
use super::{Learner, Task};

const POSITIVE: RangeInclusive<f64> = 1e-30..=1e30;
const NOT_NEGATIVE: RangeInclusive<f64> = 0.0..=1e30;

/// The update rules.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Algorithm {
    #[default]
    Auto,
    Sgd,
    Adaptive,
    Ftrl,
    Pa,
    Arow,
    Cw,
    Scw,
}

/// The `learner` of a spec. Once complete, it has exactly the keys that its algorithm uses.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct LearnerSettings {
    /// The update rule.
    pub algorithm: Algorithm,
    /// What a gradient rule minimises.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub loss: Option<Loss>,
    #[serde(skip_serializing_if = "Option::is_none")]
    variant: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    schedule: Option<Schedule>,
    #[serde(skip_serializing_if = "Option::is_none")]
    learning_rate: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    power_t: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    beta: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    l1: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    l2: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    r: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    c: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    confidence: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tau: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    epsilon: Option<f64>,
}

/// Takes a key out of what was given, or its default.
fn take(given: &mut Option<f64>, key: &str, default: f64, range: RangeInclusive<f64>) -> Result<Option<f64>, String> {
    match given.take().unwrap_or(default) {
        value if range.contains(&value) => Ok(Some(value)),
        value => Err(format!("learner.{key} must be from {:?} to {:?}, not {value}", range.start(), range.end())),
    }
}

/// Reads `"II"`, `2`, `"pa-ii"` and the like. The first of `choices` is the default.
fn take_variant(given: &mut Option<Value>, choices: &[&str]) -> Result<Option<Value>, String> {
    let Some(given) = given.take() else { return Ok(Some(choices[0].into())) };
    let spelling = given.as_str().map_or_else(|| given.to_string(), str::to_lowercase);
    let name = match spelling.trim_start_matches("pa").trim_start_matches("scw").trim_start_matches(['-', '_']) {
        "" | "0" => "plain",
        "1" => "i",
        "2" => "ii",
        other => other,
    };
    let choice = choices.iter().find(|choice| choice.eq_ignore_ascii_case(name));
    choice
        .map(|&choice| Some(choice.into()))
        .ok_or_else(|| format!("learner.variant must be one of {choices:?}, not {given}"))
}

fn keys(settings: &LearnerSettings) -> Vec<String> {
    let Ok(Value::Object(keys)) = serde_json::to_value(settings) else { return Vec::new() };
    keys.into_iter().map(|(key, _)| key).filter(|key| key != "algorithm").collect()
}

impl LearnerSettings {
    /// Fills in defaults, or says why the settings cannot work for `task`.
    pub fn complete(&mut self, task: Task) -> Result<(), String> {
        let algorithm = self.algorithm;
        let mut given = std::mem::replace(self, Self { algorithm, ..Self::default() });
        match algorithm {
            Algorithm::Auto => {}
            Algorithm::Sgd | Algorithm::Adaptive | Algorithm::Ftrl => self.complete_gradient(&mut given, task)?,
            _ => self.complete_margin(&mut given, task)?,
        }
        let Some(unused) = keys(&given).into_iter().next() else { return Ok(()) };
        Err(match keys(self)[..] {
            [] => format!(
                "learner.{unused} does not apply to \"auto\", which has no settings; remove it, or \
                 name another learner.algorithm"
            ),
            ref used => format!(
                "learner.{unused} does not apply to this learner, which uses {}; remove it, or \
                 choose an algorithm, loss, schedule or variant that has it",
                used.join(", ")
            ),
        })
    }

    fn complete_gradient(&mut self, given: &mut Self, task: Task) -> Result<(), String> {
        let is_regression = task == Task::Regression;
        let loss = given.loss.take().unwrap_or(if is_regression { Loss::Squared } else { Loss::Logistic });
        if is_regression && !loss.fits_numbers() {
            return Err(
                "learner.loss is one for classes; a regression takes squared, huber, quantile or poisson".into()
            );
        } else if !is_regression && !loss.fits_classes() {
            return Err("learner.loss is one for regression; use logistic, or set task to regression".into());
        }
        self.loss = Some(loss);
        match loss {
            Loss::Quantile => self.tau = take(&mut given.tau, "tau", 0.5, 1e-9..=1.0 - 1e-9)?,
            Loss::Huber => self.epsilon = take(&mut given.epsilon, "epsilon", 0.1, POSITIVE)?,
            _ => {}
        }
        if self.algorithm == Algorithm::Adaptive {
            self.power_t = take(&mut given.power_t, "power_t", 0.5, 0.0..=1.0)?;
        } else {
            self.l1 = take(&mut given.l1, "l1", 0.0, NOT_NEGATIVE)?;
            self.l2 = take(&mut given.l2, "l2", 0.0, NOT_NEGATIVE)?;
        }
        if self.algorithm == Algorithm::Ftrl {
            self.beta = take(&mut given.beta, "beta", 1.0, NOT_NEGATIVE)?;
        }
        if self.algorithm != Algorithm::Sgd {
            self.learning_rate = take(&mut given.learning_rate, "learning_rate", 0.5, POSITIVE)?;
            return Ok(());
        }
        let implied = if given.power_t.is_some() { Schedule::InverseScaling } else { Schedule::Constant };
        match *self.schedule.insert(given.schedule.take().unwrap_or(implied)) {
            Schedule::Constant => {}
            Schedule::InverseScaling => self.power_t = take(&mut given.power_t, "power_t", 0.25, 0.0..=10.0)?,
            Schedule::Optimal if self.l1.unwrap_or(0.0) + self.l2.unwrap_or(0.0) >= *POSITIVE.start() => return Ok(()),
            Schedule::Optimal => {
                return Err("the optimal schedule takes its step from l1 + l2, which is 0; set learner.l2, to 0.0001 for example".into());
            }
        }
        self.learning_rate = take(&mut given.learning_rate, "learning_rate", 0.01, POSITIVE)?;
        Ok(())
    }

    fn complete_margin(&mut self, given: &mut Self, task: Task) -> Result<(), String> {
        let variants: &[&str] = match self.algorithm {
            Algorithm::Arow => &["A", "B"],
            Algorithm::Pa => &["I", "II", "plain"],
            Algorithm::Cw => &["exact", "variance"],
            _ => &["I", "II"],
        };
        self.variant = take_variant(&mut given.variant, variants)?;
        match self.algorithm {
            Algorithm::Arow => self.r = take(&mut given.r, "r", 1.0, POSITIVE)?,
            Algorithm::Pa | Algorithm::Scw if !self.is_variant("plain") => {
                self.c = take(&mut given.c, "c", 1.0, POSITIVE)?
            }
            _ => {}
        }
        if matches!(self.algorithm, Algorithm::Cw | Algorithm::Scw) {
            if task == Task::Regression {
                return Err("cw and scw only classify; for a regression use auto, arow or pa".into());
            }
            let usual = if self.is_variant("I") {
                0.75
            } else if self.is_variant("II") {
                0.9
            } else {
                0.7
            };
            self.confidence = take(&mut given.confidence, "confidence", usual, 0.500_001..=0.999_999)?;
        } else if task == Task::Regression {
            self.epsilon = take(&mut given.epsilon, "epsilon", 0.1, NOT_NEGATIVE)?;
        }
        Ok(())
    }

    fn is_variant(&self, name: &str) -> bool {
        self.variant.as_ref().is_some_and(|variant| variant == name)
    }

    /// A new learner with a table of 2^`bits` cells. The settings must be complete.
    pub fn build(&self, task: Task, bits: u8) -> io::Result<Box<dyn Learner>> {
        // A key that is absent is one that the rule does not read.
        let [learning_rate, power_t, beta, l1, l2, r, c, confidence, tau, epsilon] = [
            self.learning_rate,
            self.power_t,
            self.beta,
            self.l1,
            self.l2,
            self.r,
            self.c,
            self.confidence,
            self.tau,
            self.epsilon,
        ]
        .map(Option::unwrap_or_default);
        let objective = Objective { loss: self.loss.unwrap_or(Loss::Logistic), tau, epsilon };
        let slack = match self.variant.as_ref().and_then(Value::as_str) {
            Some("I") => Slack::Linear(c),
            Some("II") => Slack::Squared(c),
            _ => Slack::None,
        };
        match self.algorithm {
            Algorithm::Auto if task == Task::Regression => Driver::boxed(Regressor, bits),
            Algorithm::Auto if task == Task::Binary => Driver::boxed(Classifier::<true> { task }, bits),
            Algorithm::Auto => Driver::boxed(Classifier::<false> { task }, bits),
            Algorithm::Sgd => {
                let schedule = self.schedule.unwrap_or(Schedule::Constant);
                let rule = Sgd { schedule, learning_rate, power_t, l1, l2 };
                Driver::boxed(OneVsRest { rule, objective, task }, bits)
            }
            Algorithm::Adaptive => {
                Driver::boxed(OneVsRest { rule: Adaptive { learning_rate, power_t }, objective, task }, bits)
            }
            Algorithm::Ftrl => {
                let rule = Ftrl { alpha: learning_rate, beta, l1, l2 };
                Driver::boxed(OneVsRest { rule, objective, task }, bits)
            }
            Algorithm::Pa => Driver::boxed(MarginTasks { rule: Pa(slack), task, epsilon }, bits),
            Algorithm::Arow => {
                let rule = Arow { r, projects: self.is_variant("B") };
                Driver::boxed(MarginTasks { rule, task, epsilon }, bits)
            }
            Algorithm::Cw => {
                let rule = Cw::new(confidence, self.is_variant("exact"));
                Driver::boxed(MarginTasks { rule, task, epsilon }, bits)
            }
            Algorithm::Scw => Driver::boxed(MarginTasks { rule: Scw::new(confidence, slack), task, epsilon }, bits),
        }
    }
}
