//! What the processor offers: its cores, turns on them, and vector instructions that are chosen at
//! run time.

mod turns;

use std::sync::LazyLock;

use fearless_simd::Level;
pub use turns::{give_way, note_hurry, take_short_turns};

/// With this variable set, only the instructions of the oldest processors are used.
pub const BASELINE_VARIABLE: &str = "LEARND_NO_AVX2";

/// The vector instructions to use, for `fearless_simd::dispatch!`.
#[inline(always)]
pub fn level() -> Level {
    static LEVEL: LazyLock<Level> =
        LazyLock::new(|| if std::env::var_os(BASELINE_VARIABLE).is_some() { Level::baseline() } else { Level::new() });
    *LEVEL
}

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

/// Asks the processor to start loading `place`, which hides most of the wait for memory.
///
/// It goes to the second-level cache, which can wait for more lines at once than the first.
#[inline(always)]
#[allow(unsafe_code)]
pub fn prefetch<T>(place: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, whatever the address, and every x86-64 processor has SSE.
    unsafe {
        std::arch::x86_64::_mm_prefetch(place.cast(), std::arch::x86_64::_MM_HINT_T1);
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = place;
}

/// Runs `work` compiled for AVX2 if the processor has it. Mark it, and all that it calls in its
/// loops, `#[inline(always)]`.
///
/// Rust never fuses or reorders floating-point operations, so both versions give the same bits.
#[inline(always)]
pub fn vectorised<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx2) = level().as_avx2() {
        return fearless_simd::Simd::vectorize(avx2, work);
    }
    baseline(work)
}

/// Keeps the version that is not in use out of its caller.
#[inline(never)]
fn baseline<T>(work: impl FnOnce() -> T) -> T {
    work()
}
