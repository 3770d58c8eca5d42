//! Expands rows in short runs, on the caller's thread or ahead of it on a spare core.
//!
//! A run holds the statistics for about 100 µs, so a prediction waits little, and two writers
//! overlap: one expands while the other updates.

use std::cell::RefCell;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{LazyLock, mpsc};

use parking_lot::RwLockWriteGuard;
use rayon_core::{ThreadPool, ThreadPoolBuilder};

use super::Model;
use crate::cpu::{cores, give_way, vectorised};
use crate::features::{Examples, Expansion, Plan};
use crate::record::Row;

/// A run ends once its features, times its outputs, pass this.
const RUN_CELLS: usize = 16_384;
/// What an example costs apart from its cells.
const OVERHEAD_CELLS: usize = 32;
/// A thread does not keep the buffers of an example with more features than this.
const KEPT_FEATURES: usize = 1 << 16;
/// Runs are handed to another thread once they have this many features together.
const HANDFUL_FEATURES: usize = 1 << 12;
/// Enough that a helper seldom sleeps, or keeps its caller waiting when it has been set aside.
const HANDFULS_AHEAD: usize = 32;
/// Fewer runs than this are over before a helper has woken.
const HELPED_FROM_RUNS: usize = 8;
/// Examples with fewer features than this take as long to decode, which keeps a second core busy.
const HEAVY_FEATURES: usize = 128;

#[derive(Default)]
struct Buffers {
    expansion: Expansion,
    run: Examples,
    has_grown: bool,
}

fn with_buffers<T>(work: impl FnOnce(&mut Buffers) -> T) -> T {
    thread_local!(static BUFFERS: RefCell<Buffers> = RefCell::default());
    BUFFERS.with_borrow_mut(|buffers| {
        let result = work(buffers);
        if buffers.has_grown {
            *buffers = Buffers::default();
        }
        result
    })
}

impl Buffers {
    /// Refills `run` by calling `expand` until it is full.
    #[inline(always)]
    fn fill<'a>(
        &mut self,
        rows: &mut impl Iterator<Item = Row<'a>>,
        outputs: usize,
        mut expand: impl FnMut(&mut Expansion, Row<'a>, &mut Examples),
    ) {
        self.run.clear();
        vectorised(
            #[inline(always)]
            || {
                while self.run.features().len() * outputs.max(1) + OVERHEAD_CELLS * self.run.len() < RUN_CELLS
                    && let Some(row) = rows.next()
                {
                    expand(&mut self.expansion, row, &mut self.run);
                }
            },
        );
        self.has_grown |= self.run.features().len() > KEPT_FEATURES;
    }
}

/// `None` if the system would not start the threads.
static HELPERS: LazyLock<Option<ThreadPool>> = LazyLock::new(|| {
    ThreadPoolBuilder::new().num_threads(cores().div_ceil(2)).thread_name(|_| "expand".into()).build().ok()
});

/// Counts a thread among those that are learning, for as long as it lives.
struct Busy;

static BUSY_THREADS: AtomicUsize = AtomicUsize::new(0);

impl Busy {
    fn new() -> Self {
        BUSY_THREADS.fetch_add(1, Ordering::Relaxed);
        Self
    }

    fn all_have_cores() -> bool {
        BUSY_THREADS.load(Ordering::Relaxed) <= cores()
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        BUSY_THREADS.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Model {
    /// Gives `visit` each run of the rows. Changes nothing.
    pub(super) fn runs_to_predict(&self, plan: &Plan<'_>, outputs: usize, mut visit: impl FnMut(&Examples)) {
        let mut rows = plan.batch.rows();
        with_buffers(|buffers| {
            while rows.len() > 0 {
                let statistics = self.statistics.read();
                buffers.fill(
                    &mut rows,
                    outputs,
                    #[inline(always)]
                    |expansion, row, run| expansion.expand(&self.expander, &statistics, plan, row, run),
                );
                drop(statistics);
                visit(&buffers.run);
                if rows.len() > 0 {
                    give_way();
                }
            }
        });
    }

    /// Gives `visit` each run of `rows`, and advances the statistics by them.
    pub(super) fn runs_to_learn(
        &self,
        plan: &Plan<'_>,
        rows: &[u32],
        outputs: usize,
        visit: &mut dyn FnMut(&Examples),
    ) {
        let (_busy, mut rows) = (Busy::new(), rows.iter().map(|&index| plan.batch.row(index as usize)));
        let count = rows.len();
        let mut next_run = |buffers: &mut Buffers| {
            if rows.len() == 0 {
                return false;
            }
            let mut statistics = self.statistics.write();
            buffers.fill(
                &mut rows,
                outputs,
                #[inline(always)]
                |expansion, row, run| {
                    row.prefetch_later();
                    expansion.expand(&self.expander, &statistics, plan, row, run);
                    if row.weight() > 0.0 {
                        expansion.observe(&mut statistics);
                    }
                },
            );
            RwLockWriteGuard::unlock_fair(statistics);
            true
        };
        with_buffers(|buffers| {
            if !next_run(buffers) {
                return;
            }
            let first = &buffers.run;
            let is_heavy = first.features().len() >= HEAVY_FEATURES * first.len();
            let is_worth_help = count >= HELPED_FROM_RUNS * first.len() && (is_heavy || cores() > 2);
            if let Some(_helper) = is_worth_help.then(Busy::new).filter(|_| Busy::all_have_cores())
                && let Some(helpers) = &*HELPERS
            {
                return with_helper(helpers, first, &mut next_run, visit);
            }
            visit(first);
            while next_run(buffers) {
                visit(&buffers.run);
            }
        });
    }
}

/// Visits `first`, and then the runs that another thread makes meanwhile.
fn with_helper(
    helpers: &ThreadPool,
    first: &Examples,
    next_run: &mut (dyn FnMut(&mut Buffers) -> bool + Send),
    visit: &mut dyn FnMut(&Examples),
) {
    let (sender, handfuls) = mpsc::sync_channel(HANDFULS_AHEAD);
    helpers.in_place_scope(move |scope| {
        scope.spawn(move |_| {
            with_buffers(|buffers| {
                let (mut handful, mut features) = (Vec::new(), 0);
                while next_run(buffers) {
                    features += buffers.run.features().len();
                    handful.push(buffers.run.take());
                    if features >= HANDFUL_FEATURES {
                        _ = sender.send(std::mem::take(&mut handful));
                        // A huge one takes several places, which bounds the memory that waits.
                        let more_places = (std::mem::take(&mut features) / KEPT_FEATURES).min(HANDFULS_AHEAD);
                        (0..more_places).for_each(|_| _ = sender.send(Vec::new()));
                    }
                }
                _ = sender.send(handful);
            });
        });
        visit(first);
        handfuls.into_iter().flatten().for_each(|run| visit(&run));
    });
}
