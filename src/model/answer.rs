//! Predictions as JSON, written without a tree.

use std::sync::Arc;

use super::Classes;
use crate::learners::{Predictions, Task};

/// Predictions, and the classes that their outputs stand for.
#[derive(Debug)]
pub struct Answers {
    pub(super) task: Task,
    pub(super) classes: Arc<Classes>,
    /// The numbers.
    pub predictions: Predictions,
}

#[inline]
fn write_number(out: &mut Vec<u8>, number: f64) {
    out.extend_from_slice(zmij::Buffer::new().format_finite(number).as_bytes());
}

impl Answers {
    /// The output with the highest probability, leaving out retired classes.
    pub fn best_output(&self, index: usize) -> Option<usize> {
        match self.task {
            Task::Binary | Task::Regression => Some(0),
            _ => self.ranked(index, Some(1)).0.first().map(|&(class, _)| class),
        }
    }

    /// Appends the members of one answer's JSON object, without its braces.
    ///
    /// Classes come likeliest first, and at most `top` of them.
    #[inline]
    pub fn write(&self, index: usize, top: Option<usize>, out: &mut Vec<u8>) {
        let (score, outputs) = self.predictions.get(index);
        let spelling = |class: usize| self.classes.list[class].spelling.get().as_bytes();
        out.extend_from_slice(b"\"prediction\":");
        if self.task == Task::Regression {
            return write_number(out, outputs[0]);
        } else if self.task == Task::Binary {
            out.extend_from_slice(spelling(usize::from(score > 0.0)));
            out.extend_from_slice(b",\"probability\":");
            write_number(out, outputs[0]);
            out.extend_from_slice(b",\"score\":");
            return write_number(out, score);
        }
        let (ranked, total) = self.ranked(index, top);
        if self.task == Task::Multiclass {
            out.extend_from_slice(ranked.first().map_or(b"null", |&(class, _)| spelling(class)));
        } else {
            let chosen = ranked.iter().take_while(|&&(_, p)| p > 0.5).map(|&(class, _)| spelling(class));
            out.push(b'[');
            out.extend(chosen.collect::<Vec<_>>().join(&b','));
            out.push(b']');
        }
        out.extend_from_slice(b",\"probabilities\":{");
        for (rank, &(class, probability)) in ranked.iter().enumerate() {
            if rank > 0 {
                out.push(b',');
            }
            out.extend_from_slice(self.classes.json_keys[class].as_bytes());
            out.push(b':');
            write_number(out, probability / total);
        }
        out.push(b'}');
    }

    /// The likeliest live classes, and what to divide their probabilities by.
    fn ranked(&self, index: usize, top: Option<usize>) -> (Vec<(usize, f64)>, f64) {
        let outputs = self.predictions.get(index).1;
        let mut ranked: Vec<_> = outputs.iter().copied().enumerate().collect();
        ranked.retain(|&(class, _)| self.classes.list[class].is_live);
        let mut total = 1.0;
        if self.task == Task::Multiclass && ranked.len() < outputs.len() {
            ranked.iter_mut().for_each(|(_, p)| *p = p.max(1e-300));
            total = ranked.iter().map(|(_, p)| p).sum();
        }
        let likeliest_first = |a: &(usize, f64), b: &(usize, f64)| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0));
        if let Some(top) = top.filter(|&top| top < ranked.len()) {
            ranked.select_nth_unstable_by(top, likeliest_first);
            ranked.truncate(top);
        }
        ranked.sort_unstable_by(likeliest_first);
        (ranked, total)
    }
}
