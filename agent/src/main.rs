use std::process::ExitCode;

fn main() -> ExitCode {
    tracelet::kernel::use_one_heap();
    tracelet::cli::main()
}
