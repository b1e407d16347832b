//! Real programs on this machine, which are blocked at a known place. The kernel tells their registers.

use std::fs;
use std::io::{BufRead as _, BufReader};
use std::os::unix::fs::MetadataExt as _;
use std::path::Path;
use std::process::{Command, Stdio};

use tracelet_records::stack::ADDRESS_MASK;

use super::*;
use crate::symbols::{process, samples};

/// A container whose one process is this one.
fn container(folder: &Path) -> Arc<Container> {
    fs::write(folder.join("cgroup.procs"), format!("{}\n", std::process::id())).unwrap();
    Arc::new(Container { id: "own".into(), cgroup_folder: folder.into(), ..Container::default() })
}

fn names(resolver: &mut Resolver, request: &Request) -> Vec<String> {
    resolver.name(std::slice::from_ref(request)).0[0].frames.iter().map(|name| name.to_string()).collect()
}

fn request(container: Arc<Container>, image: Image, addresses: &[u64]) -> Request {
    Request { container, image, program: None, addresses: addresses.into(), python: Vec::new(), rest: Rest::Nothing }
}

#[test]
fn a_function_of_this_process_gets_its_name_and_what_follows_it_is_no_frame() {
    let folder = tempfile::tempdir().unwrap();
    let own = (container as *const ()).addr() as u64 + 1;
    let request = request(container(folder.path()), process::image_of(std::process::id()).unwrap(), &[8, own, 8]);
    assert_eq!(names(&mut Resolver::default(), &request), [UNKNOWN, concat!(module_path!(), "::container")]);
}

#[test]
fn an_ended_process_gets_its_programs_names_until_the_file_is_closed() {
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().canonicalize().unwrap().join("app");
    fs::write(&program, samples::with_symbols()).unwrap();
    let program_inode = program.metadata().unwrap().ino();
    let image = Image { code_start: 0x7000, code_end: 0x8000, program_inode, ..Image::default() };
    let request = Request {
        program: Some(program.clone()),
        ..request(container(folder.path()), image, &[0x7201, 0x7500, 0x9000])
    };

    let mut resolver = Resolver::default();
    assert_eq!(names(&mut resolver, &request), ["second", "[app+0x5500]", UNKNOWN]);
    fs::remove_file(program).unwrap();
    assert_eq!(names(&mut resolver, &request)[0], "second");
    resolver.close_files_of("own");
    assert_eq!(names(&mut resolver, &request)[0], "[app+0x201]");
}

/// Starts a program, stops it once it has printed a line, and gives its stack.
fn stack_of(command: &mut Command) -> Vec<String> {
    const GENERAL: usize = 1;
    const THREAD_POINTER: usize = 0x401;
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    let pid = child.id();
    while !fs::read_to_string(format!("/proc/{pid}/stat")).unwrap().contains(") S ") {
        std::thread::yield_now();
    }
    let read_set = |set: usize| {
        let mut words = [0_u64; REGISTER_WORDS];
        let mut room = libc::iovec { iov_base: words.as_mut_ptr().cast(), iov_len: size_of_val(&words) };
        // SAFETY: the room and its size belong together.
        assert_eq!(unsafe { libc::ptrace(libc::PTRACE_GETREGSET, pid, set, &raw mut room) }, 0);
        words
    };
    // SAFETY: these take plain numbers, and the process is this one's child.
    unsafe {
        assert_eq!(libc::ptrace(libc::PTRACE_ATTACH, pid, 0, 0), 0);
        libc::waitpid(pid as i32, std::ptr::null_mut(), 0);
    }
    let registers = read_set(GENERAL);
    let thread_pointer = if cfg!(target_arch = "aarch64") { read_set(THREAD_POINTER)[0] } else { registers[21] };
    let folder = tempfile::tempdir().unwrap();
    let image = process::image_of(pid).unwrap();
    let request = Request::of_blocked(&container(folder.path()), image, registers, thread_pointer & ADDRESS_MASK);
    let names = names(&mut Resolver::default(), &request);
    child.kill().unwrap();
    child.wait().unwrap();
    names
}

#[test]
fn code_without_frame_pointers_is_unwound_through_libc_and_a_signal_handler() {
    let source = r#"
        #include <signal.h>
        #include <stdlib.h>
        #include <unistd.h>
        #define KEEP __attribute__((noinline))
        volatile int done;
        KEEP void handler(int signal) { write(1, "\n", 1); pause(); done = 1; }
        KEEP int compare(const void *a, const void *b) { raise(SIGUSR1); return done; }
        KEEP void sort(int count) { int items[count]; qsort(items, count, sizeof(int), compare); done = 1; }
        int main(int count, char **words) { signal(SIGUSR1, handler); sort(count + 1); return done; }"#;
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("app.c"), source).unwrap();
    for linking in ["-pie", "-static"] {
        let flags = ["-w", "-O2", "-fomit-frame-pointer", linking, "app.c", "-o", "app"];
        assert!(Command::new("cc").args(flags).current_dir(&folder).status().unwrap().success());
        let stack = stack_of(&mut Command::new(folder.path().join("app")));
        let own = ["handler", "compare", "sort", "main", "_start"];
        assert_eq!(Vec::from_iter(stack.iter().filter(|name| own.contains(&name.as_str()))), own, "{stack:?}");
        assert_eq!(stack.last().unwrap(), "_start");
    }
}
