//! What the processor offers: its cores, turns on them, and vector instructions that are chosen at
//! run time.

use std::sync::LazyLock;

#[cfg(target_arch = "x86_64")]
use fearless_simd::Level;

/// With this variable set, only the instructions of the oldest processors are used.
pub const BASELINE_VARIABLE: &str = "LEARND_NO_AVX2";

#[cfg(target_arch = "x86_64")]
static LEVEL: LazyLock<Level> =
    LazyLock::new(|| if std::env::var_os(BASELINE_VARIABLE).is_some() { Level::baseline() } else { Level::new() });

/// The number of cores that this process may use.
pub fn cores() -> usize {
    static CORES: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    *CORES
}

/// Does each of `jobs` on this thread or on one of up to `threads - 1` others, and waits for all.
pub fn share_out<J>(jobs: impl Iterator<Item = J> + Send, threads: usize, work: impl Fn(J) + Sync) {
    let jobs = parking_lot::Mutex::new(jobs);
    let work = || std::iter::from_fn(|| jobs.lock().next()).for_each(&work);
    std::thread::scope(|scope| {
        // If the system refuses a thread, the others do its share.
        (1..threads.min(cores())).for_each(|_| _ = std::thread::Builder::new().spawn_scoped(scope, work));
        work();
    });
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

/// Runs `work` compiled for AVX2 if the processor has it. Mark it, and all that it calls in its
/// loops, `#[inline(always)]`.
///
/// Rust never fuses or reorders floating-point operations, so both versions give the same bits.
#[inline(always)]
pub fn vectorised<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx2) = LEVEL.as_avx2() {
        return fearless_simd::Simd::vectorize(avx2, work);
    }
    baseline(work)
}

/// Keeps the version that is not in use out of its caller.
#[inline(never)]
fn baseline<T>(work: impl FnOnce() -> T) -> T {
    work()
}
