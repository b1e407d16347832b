//! Time and memory for each kind of input, at its usual size and at ten times that.

use anyhow::{Result, ensure};

use super::Targets;
use super::counter::{Counter, Measurement, Work};
use super::instructions::tracelet;
use crate::shell::quote;

const COUNT: u32 = 10_000;

/// The words for `tracelet run`, and a Python program that does `COUNT` of something.
type Case = (String, String);

/// What it is, its usual size, what the tracer's output must have, and the case for a size.
type Input = (&'static str, usize, &'static str, fn(&Counter, usize) -> Result<Case>);

const INPUTS: [Input; 8] = [
    ("Conditions in where", 1, "/absent/", |_, size| {
        Ok((format!("opensnoop -F '{}'", vec!["path~^/absent/[0-9]+$"; size].join(",")), opens(100)))
    }),
    ("Alternatives in redact", 3, "/absent/", |_, size| {
        let pattern: Vec<String> = (0..size).map(|number| format!("card{number}-[0-9]{{4}}")).collect();
        Ok((format!("opensnoop -p 'redact={}'", pattern.join("|")), opens(100)))
    }),
    ("Groups of by", 400, "/absent/", |_, size| Ok(("opensnoop -p by=path -p interval=600".into(), opens(size)))),
    ("Fields of a CustomGadget", 1, "/absent/", |counter, size| {
        let fields: String = (0..size).map(|number| format!("path{number}: filename, ")).collect();
        let spec: String = format!("probes: [{{function: do_sys_openat2, fields: {{{fields}}}}}]");
        let manifest: String = format!("{{kind: CustomGadget, metadata: {{name: opens}}, spec: {{{spec}}}}}");
        Ok((format!("-f {}", counter.put("fields.yaml", &manifest)?), opens(100)))
    }),
    ("Bytes in an HTTP head", 500, "/cart", |_, size| {
        let request: String =
            format!(r"b'GET /cart HTTP/1.1\r\n' + b'Cookie: %040d\r\n' % 0 * {} + b'\r\n'", size / 50);
        Ok(("requests".into(), exchanges(&request, r"b'HTTP/1.1 204 OK\r\n\r\n'")))
    }),
    ("Bytes in an SQL statement", 500, "SELECT", |_, size| {
        let request: String =
            format!(r"b'Q' + ({size} + 12).to_bytes(4) + b'SELECT ' + b'12345678, ' * {} + b'\0'", size / 10);
        Ok(("requests".into(), exchanges(&request, r"b'Z\0\0\0\5I'")))
    }),
    ("Frames in a Python stack", 10, "descend", |_, size| {
        let work: String = format!("[sum(range(2000)) for _ in range({COUNT})]");
        Ok(("profile".into(), format!("def descend(n): return descend(n - 1) if n else {work}\ndescend({size})")))
    }),
    ("Lines in a perf map", 10_000, "compiled_0", |_, size| Ok(("profile".into(), compiled(size)))),
];

fn opens(paths: usize) -> String {
    format!("for n in range({COUNT}):\n try: open(f'/absent/{{n % {paths}}}')\n except OSError: pass")
}

fn exchanges(request: &str, response: &str) -> String {
    format!(
        "import socket
listener = socket.create_server(('127.0.0.1', 0))
client, request = socket.create_connection(listener.getsockname()), {request}
server, _ = listener.accept()
for _ in range({COUNT}): client.send(request); server.recv(9999); server.send({response}); client.recv(99)"
    )
}

/// Runs a loop of machine code from memory, as a runtime does, with a map that names it among many others.
fn compiled(lines: usize) -> String {
    format!(
        r"import ctypes, mmap, os
code = mmap.mmap(-1, 4096, mmap.MAP_PRIVATE, 7)
code.write(b'\xb9' + (100000).to_bytes(4, 'little') + b'\xff\xc9\x75\xfc\xc3')
start = ctypes.addressof(ctypes.c_char.from_buffer(code))
with open(f'/tmp/perf-{{os.getpid()}}.map', 'w') as names:
    names.writelines(f'{{start + 64 * n:x}} 40 compiled_{{n}} /app/cart.js:12:9\n' for n in range({lines}))
for _ in range({COUNT}): ctypes.CFUNCTYPE(None)(start)()"
    )
}

/// No cost may grow faster than its input, nor memory by more than is set aside for `by`.
pub fn run(counter: &Counter, targets: &mut Targets) -> Result<()> {
    println!("\n{:<40}{:>24}{:>16}", "Input", "instructions for each", "peak RSS, MiB");
    for (name, usual, pattern, case) in INPUTS {
        let measure = |size: usize| -> Result<(f64, f64)> {
            let (words, program): Case = case(counter, size)?;
            let job: [Work; 1] =
                [Work { count: COUNT, ..counter.job(&format!("exec python3.11 -c {}", quote(&program)))? }];
            let alone: f64 = counter.measure("", 0, "-", &job)?.costs[0];
            let traced: Measurement = counter.measure(&tracelet(&words), 1, pattern, &job)?;
            ensure!(*traced.lines.start() > 0, "`{words}` reported nothing");
            let (added, mebibytes) = (traced.costs[0] - alone, f64::from(traced.peak_kib) / 1024.0);
            println!("{:<40}{added:>24.0}{mebibytes:>16.1}", format!("{name}: {size}"));
            Ok((added, mebibytes))
        };
        let (small, large): ((f64, f64), (f64, f64)) = (measure(usual)?, measure(10 * usual)?);
        targets.at_most(&format!("{name}, times the instructions"), large.0 / small.0, 10.0);
        targets.at_most(&format!("{name}, further MiB"), large.1 - small.1, 16.0);
    }
    Ok(())
}
