//! The `learnd` command.

// It is built without huge pages for the heap, which would hold 75 MB more during a stream.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    // The allocator turns them off for the whole process, and the weight tables need them.
    #[cfg(target_os = "linux")]
    let _ = rustix::thread::disable_transparent_huge_pages(false);
    // A stream's buffers pass between threads, and the default delay of a second in freeing them holds 25 MB more.
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 50);
    learnd::cli::main()
}
