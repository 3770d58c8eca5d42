//! Keeps single requests quick while bulk work has every core.
//!
//! Linux ends a busy thread's turn only at a timer tick, which may be 4 ms away.

use std::cell::Cell;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

static START: LazyLock<Instant> = LazyLock::new(Instant::now);
/// The second, counted from [`START`], in which bulk work stops giving way.
static HURRY_ENDS: AtomicU64 = AtomicU64::new(0);

/// Says that a single request is being served, and so more may follow.
#[inline]
pub fn note_hurry() {
    let end = START.elapsed().as_secs() + 2;
    if HURRY_ENDS.load(Ordering::Relaxed) != end {
        HURRY_ENDS.store(end, Ordering::Relaxed);
    }
}

/// Lets a waiting thread run, if single requests are being served. Call it often, holding no lock.
pub fn give_way() {
    thread_local!(static NOT_BEFORE: Cell<Instant> = Cell::new(*START));
    let before = Instant::now();
    if (before - *START).as_secs() < HURRY_ENDS.load(Ordering::Relaxed) && before >= NOT_BEFORE.get() {
        std::thread::yield_now();
        // Another process may take a whole turn each time. This keeps a third of the core.
        let after = Instant::now();
        NOT_BEFORE.set(after + (after - before) / 2);
    }
}

/// Asks for this thread to be run in short turns. Linux, from 6.12, then lets it interrupt bulk
/// work as it wakes, which halves the slowest answers on a busy machine. Its share stays the same.
#[allow(unsafe_code)]
pub fn take_short_turns() {
    #[cfg(target_os = "linux")]
    // SAFETY: the call takes no pointer.
    if unsafe { libc::sched_getscheduler(0) } == libc::SCHED_OTHER
        && let Ok(sched_nice @ 0..) = rustix::process::getpriority_process(None)
    {
        let request = libc::sched_attr {
            size: size_of::<libc::sched_attr>() as u32,
            sched_policy: libc::SCHED_OTHER as u32,
            // The threads that this one starts do the bulk work.
            sched_flags: libc::SCHED_FLAG_RESET_ON_FORK as u64,
            sched_nice,
            sched_priority: 0,
            sched_runtime: 100_000,
            sched_deadline: 0,
            sched_period: 0,
        };
        // SAFETY: the call only reads `request`, which states its own size.
        unsafe { libc::syscall(libc::SYS_sched_setattr, 0, &raw const request, 0) };
    }
}
