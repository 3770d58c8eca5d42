//! Lays answers out as one JSON object, an array, or lines.

use serde::Serialize;

use crate::learners::Task;
use crate::model::{Answers, Model};
use crate::record::{Batch, Rejection};

/// How much to say about each example.
#[derive(Clone, Copy, Debug, Default)]
pub struct AnswerOptions {
    /// Only this many of the likeliest classes.
    pub top: Option<usize>,
    /// Each feature's contribution too.
    pub explain: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Layout {
    Object,
    Array,
    Lines,
}

impl Layout {
    pub fn of(is_array: Option<bool>) -> Self {
        is_array.map_or(Self::Lines, |is_array| if is_array { Self::Array } else { Self::Object })
    }
}

fn write_json(out: &mut Vec<u8>, value: &impl Serialize) {
    serde_json::to_writer(out, value).expect("an answer has only string keys");
}

/// Appends one more member to an object.
#[inline]
pub(super) fn write_member(out: &mut Vec<u8>, key: &str, value: &impl Serialize) {
    [",\"", key, "\":"].iter().for_each(|part| out.extend_from_slice(part.as_bytes()));
    write_json(out, value);
}

/// Writes an object for each of `rows`, and for each rejection between them, in order of lines.
///
/// `members` is given a row's position in `rows` and in the batch.
#[inline]
pub(super) fn write_all(
    batch: &Batch,
    rows: impl Iterator<Item = usize>,
    rejected: &[Rejection],
    layout: Layout,
    mut members: impl FnMut(usize, usize, &mut Vec<u8>),
) -> Vec<u8> {
    let (mut out, mut rejected) = (Vec::with_capacity(96 * batch.len() + 32), rejected.iter().peekable());
    let mut write_rejected_before = |line: u64, out: &mut Vec<u8>| {
        while let Some(rejection) = rejected.next_if(|rejection| rejection.line < line) {
            out.extend_from_slice(b"{\"line\":");
            write_json(out, &rejection.line);
            write_member(out, "error", &rejection.fault);
            out.extend_from_slice(b"}\n");
        }
    };
    out.extend((layout == Layout::Array).then_some(b'['));
    for (position, index) in rows.enumerate() {
        let row = batch.row(index);
        write_rejected_before(row.line(), &mut out);
        out.extend((layout == Layout::Array && position > 0).then_some(b','));
        out.push(b'{');
        if let Some(id) = row.id() {
            ["\"id\":", id, ","].iter().for_each(|part| out.extend_from_slice(part.as_bytes()));
        }
        members(position, index, &mut out);
        out.push(b'}');
        out.extend((layout == Layout::Lines).then_some(b'\n'));
    }
    write_rejected_before(u64::MAX, &mut out);
    out.extend((layout == Layout::Array).then_some(b']'));
    out.extend((layout != Layout::Lines).then_some(b'\n'));
    out
}

#[inline]
pub(super) fn write_prediction(
    model: &Model,
    batch: &Batch,
    answers: &Answers,
    row: usize,
    options: AnswerOptions,
    out: &mut Vec<u8>,
) {
    answers.write(row, options.top, out);
    if options.explain {
        let output = answers.best_output(row);
        let (score, contributions) = model.contributions(batch, row, output.unwrap_or(0));
        if model.spec().task != Task::Binary {
            write_member(out, "score", &score);
        }
        if matches!(model.spec().task, Task::Multiclass | Task::Multilabel) {
            write_member(out, "explained_class", &output.map(|output| model.classes().name(output)));
        }
        write_member(out, "contributions", &contributions);
    }
}

pub(super) fn write_plain(
    model: &Model,
    batch: &Batch,
    rejected: &[Rejection],
    options: AnswerOptions,
    layout: Layout,
) -> Vec<u8> {
    let answers = model.predict(batch);
    write_all(batch, 0..batch.len(), rejected, layout, |_, row, out| {
        write_prediction(model, batch, &answers, row, options, out)
    })
}

/// Predicts a batch, and gives a line for each row and each rejection.
pub fn write_predictions(model: &Model, batch: &Batch, rejected: &[Rejection], options: AnswerOptions) -> Vec<u8> {
    write_plain(model, batch, rejected, options, Layout::Lines)
}

/// Each row's hashed vector, with the weights of its likeliest class.
pub(super) fn write_cells(model: &Model, batch: &Batch, layout: Layout) -> Vec<u8> {
    let answers = model.predict(batch);
    write_all(batch, 0..batch.len(), &[], layout, |_, row, out| {
        out.extend_from_slice(b"\"cells\":");
        write_json(out, &model.cells(batch, row, answers.best_output(row).unwrap_or(0)).1);
    })
}
