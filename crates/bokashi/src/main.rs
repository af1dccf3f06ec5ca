//! The `bokashi` binary.

/// The system's allocator hands each chunk's buffers back to the kernel, and faults them in again.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    bokashi::run_command_line()
}
