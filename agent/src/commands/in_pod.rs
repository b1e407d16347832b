//! The commands that read a stream inside the agent's pod, under their new name and their old ones.

use std::io;
use std::io::{BufRead as _, Write as _};
use std::path::Path;

use anyhow::bail;
use tracelet_client::{Exit, render};
use tracelet_core::stream::{Cursor, Request, Start};
use tracelet_core::text::quoted;
use tracelet_engine::output::stream::{SOCKET, client};

pub const LEGACY_NAME: &str = "gadgettracermanager";
const LEGACY_USAGE: &str = "usage: gadgettracermanager -call receive-stream -tracerid ID | -liveness";

#[derive(clap::Args)]
pub struct Args {
    /// The stream's id: `trace_<namespace>_<name>`
    id: String,
    /// Begin with the run's first record, instead of the last 100
    #[arg(long, conflicts_with = "after")]
    from_start: bool,
    /// Put a cursor and a tab before each record
    #[arg(long)]
    cursors: bool,
    /// Resume after the record that had this cursor
    #[arg(long, value_name = "CURSOR")]
    after: Option<Cursor>,
    /// End when the run has, instead of when the Trace is deleted
    #[arg(long)]
    until_stopped: bool,
    /// End when standard input does, which is how an exec learns that its client has gone
    #[arg(long)]
    while_stdin: bool,
}

pub fn stream(args: Args) -> anyhow::Result<()> {
    if args.while_stdin {
        std::thread::spawn(|| {
            let _ = io::copy(&mut io::stdin(), &mut io::sink());
            std::process::exit(0);
        });
    }
    let start = args.after.map_or(if args.from_start { Start::Run } else { Start::Recent }, Start::After);
    print(&Request { id: Some(args.id), start, cursors: args.cursors, until_stopped: args.until_stopped })
}

fn print(request: &Request) -> anyhow::Result<()> {
    let mut records = client::connect(Path::new(SOCKET), request)?;
    let mut stdout = io::stdout().lock();
    loop {
        let chunk = records.fill_buf()?;
        if chunk.is_empty() {
            stdout.flush()?;
            // The socket closes in the same way when the Trace is deleted and when the agent dies.
            return client::connect(Path::new(SOCKET), &Request::default())
                .map(drop)
                .or_else(|_| bail!("the agent has ended"));
        }
        stdout.write_all(chunk)?;
        let length = chunk.len();
        records.consume(length);
    }
}

/// `gadgettracermanager`, as clients of the Trace API run it.
pub fn legacy(arguments: &[String]) -> anyhow::Result<()> {
    let request = legacy_request(arguments).map_err(Exit::Usage)?;
    print(&request)?;
    if request.id.is_none() {
        render::print("serving\n")?;
    }
    Ok(())
}

/// `sh`, for the clients that put a shell before that command. The image has no real one.
pub fn shell(arguments: &[String]) -> anyhow::Result<()> {
    let Some(arguments) = legacy_script(arguments) else {
        bail!(Exit::Usage(format!("this image has no shell; its sh only answers -c \"exec {LEGACY_NAME} ...\"")));
    };
    legacy(&arguments)
}

fn legacy_script(arguments: &[String]) -> Option<Vec<String>> {
    let [option, script] = arguments else { return None };
    let is_plain = |c: char| c.is_ascii_alphanumeric() || " -_./=".contains(c);
    let mut words = script.split_whitespace().skip_while(|word| *word == "exec");
    let is_legacy = words.next()?.trim_start_matches("/bin/") == LEGACY_NAME;
    (option == "-c" && is_legacy && script.chars().all(is_plain)).then(|| words.map(String::from).collect())
}

/// Reads flags as Go does: one dash or two, and the value after `=` or in the next word.
fn legacy_request(arguments: &[String]) -> Result<Request, String> {
    let (mut call, mut id, mut liveness) = (None, "", false);
    let mut words = arguments.iter().map(String::as_str);
    while let Some(word) = words.next() {
        let (flag, attached) = word.split_once('=').map_or((word, None), |(flag, value)| (flag, Some(value)));
        let mut value = || attached.or_else(|| words.next()).ok_or_else(|| format!("{flag} needs a value"));
        match flag {
            "-call" | "--call" => call = Some(value()?),
            "-tracerid" | "--tracerid" => id = value()?,
            "-liveness" | "--liveness" => liveness = true,
            _ => return Err(format!("unknown flag {}; {LEGACY_USAGE}", quoted(flag))),
        }
    }
    match call {
        Some("receive-stream") => Ok(Request { id: Some(id.into()), ..Request::default() }),
        Some(other) => Err(format!("unsupported call {}; {LEGACY_USAGE}", quoted(other))),
        None if liveness => Ok(Request::default()),
        None => Err(LEGACY_USAGE.into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id_of(line: &str) -> Result<Option<String>, String> {
        legacy_request(&line.split_whitespace().map(String::from).collect::<Vec<_>>()).map(|request| request.id)
    }

    #[test]
    fn flags_are_read_as_go_reads_them() {
        assert_eq!(id_of("-call receive-stream -tracerid trace_a_b"), Ok(Some("trace_a_b".into())));
        assert_eq!(id_of("--tracerid=trace_a_b -call=receive-stream"), Ok(Some("trace_a_b".into())));
        assert_eq!(id_of("-liveness"), Ok(None));
        assert_eq!(id_of("-call"), Err("-call needs a value".into()));
        assert!(id_of("-call add-container").unwrap_err().starts_with("unsupported call \"add-container\""));
    }

    #[test]
    fn the_shell_answers_the_stream_command_and_nothing_else() {
        let words = |script: &str| legacy_script(&["-c".into(), script.into()]);
        assert_eq!(words("exec gadgettracermanager -liveness"), Some(vec!["-liveness".into()]));
        for other in ["", "exec", "ls /", "exec gadgettracermanager -liveness; ls", "gadgettracermanager $ID"] {
            assert_eq!(words(other), None, "{other}");
        }
    }
}
