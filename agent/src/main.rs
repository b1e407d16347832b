use std::process::ExitCode;

fn main() -> ExitCode {
    tracelet_engine::kernel::use_one_heap();
    tracelet::main()
}
