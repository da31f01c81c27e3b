use std::process::ExitCode;

fn main() -> ExitCode {
    // OxiDD reserves 1 GiB for the stack of a thread that we give no work, which fails under a cluster's `ulimit -v`.
    // SAFETY: there is no other thread yet.
    unsafe { std::env::set_var("OXIDD_STACK_SIZE", "2097152") };
    // A write past `ulimit -f` is then an error like a full disk, where this signal would end the process.
    #[cfg(unix)]
    let _ = nix::sys::signal::SigSet::from(nix::sys::signal::SIGXFSZ).thread_block();
    soundwood::cli::main(std::env::args_os(), None).into()
}
