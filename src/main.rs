//! The `learnd` command.

// It is built without huge pages for the heap, which would hold 75 MB more during a stream.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    learnd::cli::main()
}
