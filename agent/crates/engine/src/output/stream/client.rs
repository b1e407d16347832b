//! The reader's end of the socket. It blocks, and needs no runtime.

use std::io::{BufRead as _, BufReader, Write as _};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context as _, anyhow};
use tracelet_core::stream::{Answer, Request};

const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);

/// The records, once the agent has accepted the request. They end when the stream does.
pub fn connect(socket: &Path, request: &Request) -> anyhow::Result<BufReader<UnixStream>> {
    let mut stream = UnixStream::connect(socket)
        .with_context(|| format!("no agent answers at {}; this command is for the agent's pod", socket.display()))?;
    stream.set_read_timeout(Some(ANSWER_TIMEOUT))?;
    // An agent that is full answers without listening, and its answer says more than this error would.
    let _ = stream.write_all(format!("{}\n", serde_json::to_string(request)?).as_bytes());
    let (mut records, mut line) = (BufReader::with_capacity(64 << 10, stream), String::new());
    records.read_line(&mut line).context("the agent did not answer")?;
    serde_json::from_str::<Answer>(&line).context("the agent did not answer")?.map_err(|refusal| anyhow!(refusal))?;
    records.get_ref().set_read_timeout(None)?;
    Ok(records)
}
