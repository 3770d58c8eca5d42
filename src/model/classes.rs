//! A model's classes, each at a fixed position and spelled as it was first taught.

use std::sync::Arc;

use hashbrown::HashMap;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::labels::{self, ClassKey, REGRESSION_REMEDY, invalid};
use super::{ClassLimits, MAX_CLASSES, Spec};
use crate::learners::{Loss, Target, Task};
use crate::record::{Fault, FaultCode, excerpt};

/// One class, as it is saved.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(super) struct Class {
    /// Its JSON.
    pub spelling: Arc<RawValue>,
    /// False for a binary class whose spelling is a guess, and for a class that was retired.
    pub is_live: bool,
}

/// The classes of a model. A binary model always has two: the negative, then the positive.
#[derive(Clone, Debug, Default)]
pub struct Classes {
    pub(super) list: Vec<Class>,
    /// Each class's spelling as a JSON string.
    pub(super) json_keys: Vec<Arc<str>>,
    positions: HashMap<Arc<str>, u32>,
    /// The same by each class's own JSON, which is how nearly every label spells it.
    spelled: HashMap<Arc<str>, u32>,
    numeric_count: u32,
    is_declared: bool,
}

fn raw(json: &str) -> Result<Arc<RawValue>, Fault> {
    RawValue::from_string(json.to_owned()).map(Arc::from).map_err(|_| invalid(json, "is not JSON"))
}

/// The other binary class, spelled in the manner of `json`.
fn opposite(json: &str, is_positive: bool) -> String {
    let word = match (json.trim_matches('"').to_ascii_lowercase().as_str(), is_positive) {
        ("true", _) => "false",
        ("false", _) => "true",
        ("yes", _) => "no",
        ("no", _) => "yes",
        ("+1", _) => "-1",
        (_, true) => "0",
        (_, false) => "1",
    };
    if json.starts_with('"') { format!("\"{word}\"") } else { word.to_owned() }
}

impl Classes {
    /// The classes that a spec starts with.
    pub(super) fn declared(spec: &Spec) -> Result<Self, String> {
        let spellings = match (spec.task, spec.classes.as_deref()) {
            (Task::Binary, None) => vec!["0".to_owned(), "1".to_owned()],
            (_, None) => Vec::new(),
            (Task::Regression, _) => return Err("a regression has no classes; remove \"classes\"".into()),
            (Task::Binary, Some(classes)) if classes.len() != 2 => {
                return Err("a binary model has two classes, the negative first; for more use multiclass".into());
            }
            (_, Some(classes)) if classes.is_empty() || classes.len() > MAX_CLASSES as usize => {
                return Err(format!(
                    "classes must list from 1 to {MAX_CLASSES}; leave it out to learn them as they come"
                ));
            }
            (_, Some(classes)) => classes.iter().map(ToString::to_string).collect(),
        };
        let class = |json: String| Ok(Class { spelling: raw(&json)?, is_live: spec.classes.is_some() });
        let list = spellings.into_iter().map(class).collect::<Result<_, Fault>>();
        list.and_then(|list| Self::from_list(spec, list)).map_err(|fault| format!("classes: {fault}"))
    }

    pub(super) fn from_list(spec: &Spec, list: Vec<Class>) -> Result<Self, Fault> {
        let mut classes = Self { is_declared: spec.classes.is_some(), ..Self::default() };
        list.into_iter().try_for_each(|class| classes.push(class))?;
        Ok(classes)
    }

    fn push(&mut self, class: Class) -> Result<(), Fault> {
        let json = class.spelling.get();
        let key = ClassKey::read(json)?;
        if class.is_live {
            if self.positions.insert(Arc::from(&*key.text), self.list.len() as u32).is_some() {
                return Err(invalid(json, "is listed twice"));
            }
            self.spelled.insert(json.into(), self.list.len() as u32);
            self.numeric_count += u32::from(key.is_number);
        }
        self.json_keys.push(serde_json::Value::from(labels::text(json)?).to_string().into());
        self.list.push(class);
        Ok(())
    }

    /// The JSON of each class that has been declared or taught, and not retired.
    pub fn spellings(&self) -> impl Iterator<Item = &RawValue> {
        self.list.iter().filter(|class| class.is_live).map(|class| &*class.spelling)
    }

    /// The class at a position, as plain text.
    pub fn name(&self, position: usize) -> String {
        let name = self.list.get(position).and_then(|class| labels::text(class.spelling.get()).ok());
        name.unwrap_or_default().into_owned()
    }

    /// The position of the class with this name.
    pub fn position(&self, name: &str) -> Option<u32> {
        let json = serde_json::Value::from(name).to_string();
        self.positions.get(&*ClassKey::read(&json).ok()?.text).copied()
    }

    /// How many outputs a learner of `task` has.
    pub fn outputs(&self, task: Task) -> usize {
        if matches!(task, Task::Binary | Task::Regression) { 1 } else { self.list.len() }
    }

    /// The same classes, with one retired. Its position is never used again.
    pub(super) fn without(&self, spec: &Spec, position: u32) -> Result<Self, Fault> {
        let mut list = self.list.clone();
        list[position as usize].is_live = false;
        Self::from_list(spec, list)
    }

    /// Checks all that does not depend on which classes have been taught.
    #[inline]
    pub(super) fn check(&self, spec: &Spec, label: Option<&str>) -> Result<(), Fault> {
        self.read(spec, labels::required(label)?, |_, _| Ok(0)).map(drop)
    }

    /// Reads a label. `new_class` is given each class that is not known, and returns its position.
    #[inline]
    pub(super) fn read<'a>(
        &self,
        spec: &Spec,
        json: &'a str,
        mut new_class: impl FnMut(&'a str, ClassKey<'a>) -> Result<u32, Fault>,
    ) -> Result<Target, Fault> {
        let mut position = |json: &'a str| {
            if let Some(&position) = self.spelled.get(json) {
                return Ok(position);
            }
            let key = ClassKey::read(json)?;
            match self.positions.get(&*key.text) {
                Some(&position) => Ok(position),
                None if self.is_declared => Err(self.undeclared(json)),
                None => new_class(json, key.whole()?),
            }
        };
        Ok(match spec.task {
            Task::Binary if self.is_declared => Target::Positive(position(json)? == 1),
            Task::Binary => Target::Positive(labels::is_positive(json)?),
            Task::Multiclass => Target::Class(position(json)?),
            Task::Regression => match labels::number(json)? {
                ..0.0 if spec.learner.loss == Some(Loss::Poisson) => {
                    return Err(invalid(json, "is negative, and the poisson loss is for counts"));
                }
                value => Target::Value(value),
            },
            Task::Multilabel => {
                let mut set = labels::members(json)?.into_iter().map(position).collect::<Result<Vec<_>, _>>()?;
                set.sort_unstable();
                set.dedup();
                Target::Set(set.into())
            }
        })
    }

    /// Reads a label, and adds the classes that it brings. On an error nothing is added.
    #[inline]
    pub(super) fn teach(self: &mut Arc<Self>, spec: &Spec, json: &str, limits: ClassLimits) -> Result<Target, Fault> {
        let (mut added, mut numeric_count) = (Vec::<(&str, ClassKey<'_>)>::new(), self.numeric_count);
        let target = self.read(spec, json, |json, key| {
            let earlier = added.iter().position(|(_, other)| other.text == key.text);
            let position = (self.list.len() + earlier.unwrap_or(added.len())) as u32;
            if earlier.is_none() {
                numeric_count += u32::from(key.is_number);
                limits.check(json, position + 1, if key.is_number { numeric_count } else { 0 })?;
                added.push((json, key));
            }
            Ok(position)
        })?;
        for (json, _) in added {
            Arc::make_mut(self).push(Class { spelling: raw(json)?, is_live: true })?;
        }
        if let Target::Positive(is_positive) = target
            && !self.list[usize::from(is_positive)].is_live
        {
            let mut list = self.list.clone();
            list[usize::from(is_positive)] = Class { spelling: raw(json)?, is_live: true };
            let other = &mut list[usize::from(!is_positive)];
            if !other.is_live {
                other.spelling = raw(&opposite(json, is_positive))?;
            }
            *self = Arc::new(Self::from_list(spec, list)?);
        }
        Ok(target)
    }

    #[cold]
    fn undeclared(&self, json: &str) -> Fault {
        let some: Vec<_> = self.spellings().take(20).map(RawValue::get).collect();
        invalid(json, &format!("is not one of the model's classes: {}", excerpt(&some.join(", "))))
    }
}

impl ClassLimits {
    fn check(self, json: &str, classes: u32, numeric_classes: u32) -> Result<(), Fault> {
        let cause = if numeric_classes > self.numeric_classes {
            format!(
                "would be numeric class number {numeric_classes}, so these labels look like \
                 quantities; {REGRESSION_REMEDY}. For that many classes, make a multiclass model \
                 of your own"
            )
        } else if classes > self.classes.min(MAX_CLASSES) {
            format!("would be class number {classes}; use fewer classes, or raise limits.classes")
        } else {
            return Ok(());
        };
        Err(Fault { code: FaultCode::TooManyClasses, ..invalid(json, &cause) })
    }
}
