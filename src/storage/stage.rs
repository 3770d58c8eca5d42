//! A queue with at most one worker, which exists only while there is work.
//!
//! A thousand idle models so need no threads, and a busy one takes its work in groups.

use parking_lot::Mutex;

/// The items that wait, and whether a worker is running.
pub struct Stage<T>(Mutex<(Vec<T>, bool)>);

impl<T> Default for Stage<T> {
    fn default() -> Self {
        Self(Mutex::new((Vec::new(), false)))
    }
}

impl<T> Stage<T> {
    /// Adds items. If it returns true, the caller must start a worker.
    #[must_use]
    pub fn push(&self, items: impl IntoIterator<Item = T>) -> bool {
        let mut queue = self.0.lock();
        queue.0.extend(items);
        !std::mem::replace(&mut queue.1, true)
    }

    /// For the worker: all that waits. At `None` it must stop.
    pub fn next_group(&self) -> Option<Vec<T>> {
        let mut queue = self.0.lock();
        queue.1 = !queue.0.is_empty();
        queue.1.then(|| std::mem::take(&mut queue.0))
    }
}
