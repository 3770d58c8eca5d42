//! A progress bar on standard error. It draws nothing unless that is a terminal.

use std::io::{Read, Write};
use std::time::Duration;

use indicatif::{HumanCount, ProgressBar, ProgressFinish, ProgressStyle};

#[derive(Clone)]
pub struct Progress(ProgressBar);

impl Progress {
    pub fn new(total_bytes: Option<u64>) -> Self {
        let (bar, template) = match total_bytes {
            Some(total) => (ProgressBar::new(total), "{bar:24} {percent:>3}% {msg}"),
            None => (ProgressBar::no_length(), "{spinner} {bytes} {msg}"),
        };
        let style = ProgressStyle::with_template(template).expect("the templates are valid");
        Self(bar.with_style(style).with_finish(ProgressFinish::AndClear))
    }

    pub fn count_bytes<R: Read>(&self, input: R) -> impl Read + use<R> {
        self.0.wrap_read(input)
    }

    /// Shows how many examples are done, at what rate, and their quality so far.
    pub fn show(&self, examples: u64, quality: impl FnOnce() -> String) {
        if !self.0.is_hidden() {
            let rate = examples as f64 / self.0.elapsed().max(Duration::from_millis(1)).as_secs_f64();
            self.0.set_message(format!(
                "{} examples, {}/s  {}",
                HumanCount(examples),
                HumanCount(rate as u64),
                quality()
            ));
        }
    }

    /// Prints a line on standard error, above the bar.
    pub fn note(&self, line: &str) {
        self.0.suspend(|| _ = writeln!(std::io::stderr(), "{line}"));
    }

    /// Prints a line on standard output, above the bar.
    pub fn print(&self, line: &str) {
        self.0.suspend(|| _ = writeln!(std::io::stdout(), "{line}"));
    }

    pub fn hide(&self) {
        self.0.set_draw_target(indicatif::ProgressDrawTarget::hidden());
    }

    pub fn finish(&self) {
        self.0.finish_and_clear();
    }
}
