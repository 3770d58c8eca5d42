//! Teaches admitted rows to a model and its challengers.

use std::sync::Arc;

use super::apply::{Context, Reply};
use super::{Member, Outcome, RowsOutcome};
use crate::cpu::share_out;
use crate::model::{Admitted, ClassLimits, Learned, Scoring};
use crate::record::{Batch, Rejection};
use crate::service::monitor::FieldSummary;

/// With less to do than this, starting a thread costs more than it saves.
const SIDE_BY_SIDE_FROM_VALUES: usize = 20_000;

/// Rows that a model and its challengers have admitted.
pub(super) struct Lessons {
    /// The champion comes first.
    learners: Vec<(Arc<Member>, Admitted)>,
    pub writer: u64,
    pub keeps_answers: bool,
    pub fields: Option<FieldSummary>,
}

impl Lessons {
    /// Admits the rows from `first` on. A challenger is offered those that its champion took.
    pub fn admit(
        context: Context<'_>,
        member: Arc<Member>,
        batch: &Batch,
        first: usize,
        limits: ClassLimits,
        is_atomic: bool,
    ) -> Self {
        let admitted = member.model.admit(batch, first as u32..batch.len() as u32, limits, is_atomic);
        let challengers =
            context.family.challengers_of(&member.name).into_iter().filter(|it| !it.is_sealed).map(|challenger| {
                let admitted = challenger.model.admit(batch, admitted.rows.iter().copied(), limits, false);
                (challenger, admitted)
            });
        let mut learners: Vec<_> = challengers.collect();
        learners.insert(0, (member, admitted));
        Self { learners, writer: 0, keeps_answers: false, fields: None }
    }

    /// The rows that the champion refused.
    pub fn take_rejected(&mut self) -> Vec<Rejection> {
        std::mem::take(&mut self.learners[0].1.rejected)
    }

    /// Returns the rows that the champion learned, and what came of that.
    pub fn learn(mut self, context: Context<'_>, batch: &Batch, scoring: Scoring<'_>) -> (Vec<u32>, Learned) {
        let learn = |member: &Member, admitted: &Admitted, scoring, keeps_answers| {
            let learned = member.model.learn(batch, admitted, scoring, keeps_answers);
            if context.is_live {
                context.family.telemetry.count_learned(&member.name, admitted, learned.drift);
            }
            learned
        };
        let (champion, admitted) = self.learners.remove(0);
        let learned = learn(&champion, &admitted, scoring, self.keeps_answers);
        let fields = self.fields.filter(|_| admitted.rows.len() == batch.len());
        champion.fields.lock().learned(batch, &admitted.rows, fields.as_ref());
        for (challenger, shared) in &self.learners {
            let losses = learn(challenger, shared, Scoring::Fresh, false).losses;
            challenger.fields.lock().learned(batch, &admitted.rows, fields.as_ref());
            let mut comparison = challenger.comparison.lock();
            for ((row, lesson), loss) in shared.rows.iter().zip(&shared.lessons).zip(losses) {
                if let Ok(position) = admitted.rows.binary_search(row) {
                    comparison.add(learned.losses[position], loss, lesson.weight.into());
                }
            }
        }
        (admitted.rows, learned)
    }
}

/// Learns all that waits. Each writer's entries go in order, and different writers' side by side.
pub(super) fn run_all(context: Context<'_>, waiting: &mut Vec<(Lessons, RowsOutcome, Reply)>) {
    let run = |(lessons, mut outcome, reply): (Lessons, RowsOutcome, Reply)| {
        let (accepted, learned) = lessons.learn(context, &outcome.batch, Scoring::Fresh);
        (outcome.accepted, outcome.answers, outcome.examples) = (accepted, learned.answers, learned.examples);
        reply.send(Ok(Outcome::Rows(outcome)));
    };
    let values: usize = waiting.iter().map(|(_, outcome, _)| outcome.batch.size()).sum();
    let has_one_writer = waiting.iter().all(|(lessons, ..)| lessons.writer == waiting[0].0.writer);
    // Replicas must learn in one order, to be the same to the bit.
    if values < SIDE_BY_SIDE_FROM_VALUES || has_one_writer || context.family.is_shared {
        return waiting.drain(..).for_each(run);
    }
    let mut lanes = std::collections::BTreeMap::<u64, Vec<_>>::new();
    waiting.drain(..).for_each(|job| lanes.entry(job.0.writer).or_default().push(job));
    let threads = lanes.len();
    share_out(lanes.into_values(), threads, |lane| lane.into_iter().for_each(run));
}
