//! Applies control entries: all that changes a family's members.

use std::sync::Arc;

use super::apply::{Context, State};
use super::{Family, Member};
use crate::learners::Task;
use crate::model::{Model, Spec};
use crate::record::excerpt;
use crate::service::entry::{Control, Serving};
use crate::service::{Code, Put, Result, model_file};

/// How many loaded files a family keeps track of. A snapshot comes before each load, so older
/// ones are long gone.
const TRACKED_IMPORTS: usize = 100;

impl Family {
    /// What declaring `spec` under `name` would do.
    pub fn check_declaration(&self, name: &str, spec: &Spec) -> Result<Put> {
        match self.member(name) {
            Err(error) if error.code == Code::ModelNotFound => Ok(Put::Created),
            Err(error) => Err(error),
            Ok(member) if member.spec() == *spec => Ok(Put::Unchanged),
            Ok(member) if member.is_blank() => Ok(Put::Changed),
            Ok(_) => Err(Code::ModelExists.because(format!(
                "the model \"{name}\" has another spec and has learned or remembered examples; use another \
                 name, or DELETE /models/{name} first. PATCH changes pending and shadow_of"
            ))),
        }
    }

    /// Whether `model` can be served under `name` as `serving` says, beside the other members.
    pub fn check_fit(&self, name: &str, model: &Model, serving: &Serving) -> Result<()> {
        let (spec, challengers) = (model.spec(), self.challengers_of(name));
        let whole = Spec { pending: serving.pending.clone(), ..spec.clone() };
        whole.completed().map_err(|cause| Code::InvalidSpec.because(cause))?;
        if let Some(other) =
            challengers.iter().find(|it| it.model.spec().task != spec.task || serving.shadow_of.is_some())
        {
            return Err(Code::Conflict.because(format!(
                "\"{}\" is a challenger of \"{name}\", which must keep its task and cannot be a \
                 challenger itself; delete it, or PATCH its shadow_of to null",
                other.name
            )));
        }
        let Some(champion) = &serving.shadow_of else { return Ok(()) };
        let cause = match self.member(champion) {
            _ if champion == name => "a model cannot shadow itself",
            Err(_) => "there is no such model",
            Ok(champion) if champion.serving.shadow_of.is_some() => "it is a challenger itself; shadow its champion",
            Ok(champion) if champion.model.spec().task != spec.task => {
                "it has another task; a challenger needs the same"
            }
            Ok(champion) if spec.task == Task::Binary && champion.model.spec().classes != spec.classes => {
                "it has other classes; give a binary challenger the same \"classes\""
            }
            Ok(_) => return Ok(()),
        };
        Err(Code::InvalidSpec.because(format!("shadow_of \"{}\": {cause}", excerpt(champion))))
    }

    /// Whether `name` can move to another family, to be a challenger there.
    pub fn check_can_leave(&self, name: &str) -> Result<()> {
        if self.challengers_of(name).is_empty() && self.member(name)?.pending.lock().is_empty() {
            return Ok(());
        }
        Err(Code::Conflict.because(format!(
            "\"{name}\" has challengers or pending examples of its own, so it cannot become a \
             challenger; detach the first, and let the second expire"
        )))
    }

    fn seat(&self, member: Member) -> Result<Put> {
        self.check_fit(&member.name, &member.model, &member.serving)?;
        // The two sides of a comparison must have met on the same examples.
        self.challengers_of(&member.name).iter().for_each(|it| *it.comparison.lock() = Default::default());
        let before = self.members.write().insert(member.name.clone(), Arc::new(member));
        Ok(if before.is_some() { Put::Changed } else { Put::Created })
    }

    fn load(&self, mut member: Member, serving: Option<Serving>) -> Result<Put> {
        if let Ok(before) = self.member(&member.name) {
            (member.serving, member.pending) = (before.serving.clone(), before.pending.clone());
            member.moves = member.moves.max(before.moves);
        }
        member.serving = serving.unwrap_or(member.serving);
        self.seat(member)
    }

    fn delete(&self, name: &str) -> Result<Put> {
        self.member(name)?;
        let challengers = self.challengers_of(name);
        let mut members = self.members.write();
        members.remove(name);
        for challenger in challengers {
            let serving = Serving { shadow_of: None, ..challenger.serving.clone() };
            members.insert(challenger.name.clone(), Arc::new(Member { serving, ..Member::clone(&challenger) }));
        }
        Ok(Put::Changed)
    }

    fn serve(&self, name: &str, serving: Serving) -> Result<Put> {
        let mut member = Member::clone(&*self.member(name)?);
        self.check_fit(name, &member.model, &serving)?;
        member.pending.lock().counts.is_full &= member.serving.pending == serving.pending;
        if member.serving.shadow_of != serving.shadow_of {
            member.comparison = Arc::default();
        }
        self.members.write().insert(name.to_owned(), Arc::new(Member { serving, is_sealed: false, ..member }));
        Ok(Put::Changed)
    }

    fn seal(&self, name: &str, is_sealed: bool) -> Result<Put> {
        let member = Member { is_sealed, ..Member::clone(&*self.member(name)?) };
        self.members.write().insert(name.to_owned(), Arc::new(member));
        Ok(Put::Changed)
    }

    fn promote(&self, name: &str) -> Result<Put> {
        let challenger = self.member(name)?;
        let not_one = || {
            Code::Conflict
                .because(format!("\"{name}\" is not a challenger; give it a shadow_of with PATCH /models/{name}"))
        };
        let champion = self.member(challenger.serving.shadow_of.as_ref().ok_or_else(not_one)?)?;
        let with_model_of =
            |seat: &Member, other: &Member| Member { id: other.id, model: other.model.clone(), ..seat.clone() };
        let swapped = [with_model_of(&champion, &challenger), with_model_of(&challenger, &champion)];
        swapped.iter().try_for_each(|member| self.check_fit(&member.name, &member.model, &member.serving))?;
        for other in self.challengers_of(&champion.name) {
            let mut comparison = other.comparison.lock();
            *comparison = if other.name == name { comparison.swapped() } else { Default::default() };
        }
        self.members.write().extend(swapped.map(|member| (member.name.clone(), Arc::new(member))));
        Ok(Put::Changed)
    }

    fn retire(&self, name: &str, class: &str) -> Result<Put> {
        let member = self.member(name)?;
        if !matches!(member.model.spec().task, Task::Multiclass | Task::Multilabel) {
            return Err(Code::Conflict.because("only a multiclass or multilabel model can retire a class"));
        } else if !member.model.retire_class(class) {
            return Err(Code::ClassNotFound
                .because(format!("the model has no class \"{}\"; see GET /models/{name}", excerpt(class))));
        }
        self.challengers_of(name).iter().for_each(|challenger| _ = challenger.model.retire_class(class));
        Ok(Put::Changed)
    }
}

impl State {
    /// The inner result is the sender's answer. An outer error stops the family.
    pub(super) fn control(
        &mut self,
        context: Context<'_>,
        control: Control,
        model: Option<Arc<Model>>,
    ) -> Result<Result<Put>, String> {
        let family = context.family;
        Ok(match control {
            Control::Create { name, id, spec } => match family.check_declaration(&name, &spec) {
                Ok(Put::Created | Put::Changed) => {
                    let made = model.map_or_else(|| Model::new(&spec).map(Arc::new), Ok);
                    let model = made.map_err(|error| format!("the model \"{name}\" cannot be made: {error}"))?;
                    family.seat(Member::new(name, id, model, Serving::of(&spec)))
                }
                other => other,
            },
            Control::Load { name, id, file, serving, moves } => {
                let read = || model_file::read(family.shelf.open(&file)?, |_| Ok(())).map(Arc::new);
                let model =
                    model.map_or_else(read, Ok).map_err(|error| format!("{}: {error}", family.shelf.locate(&file)))?;
                self.imports.push((self.sequence, file));
                self.imports.drain(..self.imports.len().saturating_sub(TRACKED_IMPORTS));
                family.load(Member { moves, ..Member::new(name, id, model, Serving::default()) }, serving)
            }
            Control::Delete { name } => family.delete(&name),
            Control::Serve { name, serving } => family.serve(&name, serving),
            Control::Seal { name, is_sealed } => family.seal(&name, is_sealed),
            Control::Promote { name } => family.promote(&name),
            Control::Retire { name, class } => family.retire(&name, &class),
            Control::Tick { milliseconds } => {
                self.tick(context, milliseconds);
                Ok(Put::Changed)
            }
        })
    }
}
