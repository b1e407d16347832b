//! The agent's end of the socket: one task for each reader.

use std::io::Write as _;
use std::os::unix::fs::{DirBuilderExt as _, PermissionsExt as _};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use tokio::io::{AsyncBufReadExt as _, AsyncReadExt as _, AsyncWriteExt as _, BufReader};
use tokio::net::unix::WriteHalf;
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tracelet_core::stream::{Answer, Request, missed_notice};
use tracelet_core::text::quoted;

use super::log::Log;
use super::{SharedLog, Streams};

pub const READERS_PER_STREAM: usize = 16;
const CONNECTIONS: usize = 64;
const REQUEST_BYTES: u64 = 4096;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// How long the readers of a deleted Trace have to take what is left.
const LAST_CALL: Duration = Duration::from_secs(30);
/// How much a reader copies at a time, which is how long it keeps the run from appending.
const CHUNK_BYTES: usize = 64 << 10;

pub fn bind(socket: &Path) -> io::Result<UnixListener> {
    if let Some(folder) = socket.parent() {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    }
    // An earlier agent of this pod leaves its socket behind. If it cannot be removed, binding says why.
    let _ = fs::remove_file(socket);
    let listener = UnixListener::bind(socket)?;
    fs::set_permissions(socket, fs::Permissions::from_mode(0o600))?;
    Ok(listener)
}

pub async fn accept(listener: UnixListener, streams: Streams) {
    let places = Arc::new(Semaphore::new(CONNECTIONS));
    loop {
        let Ok((mut socket, _)) = listener.accept().await else {
            // The likely cause is a lack of file descriptors.
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        let Ok(place) = Arc::clone(&places).try_acquire_owned() else {
            let refusal = Err(format!("this agent has {CONNECTIONS} stream readers already"));
            let _ = answer(&mut socket.split().1, refusal).await;
            continue;
        };
        let streams = streams.clone();
        tokio::spawn(async move {
            if let Err(error) = converse(socket, &streams).await {
                tracing::debug!("a stream's reader left: {error}");
            }
            drop(place);
        });
    }
}

async fn answer(socket: &mut WriteHalf<'_>, answer: Answer) -> io::Result<()> {
    socket.write_all(format!("{}\n", serde_json::to_string(&answer)?).as_bytes()).await
}

async fn converse(mut socket: UnixStream, streams: &Streams) -> io::Result<()> {
    let (incoming, mut outgoing) = socket.split();
    let mut incoming = BufReader::new(incoming.take(REQUEST_BYTES));
    let mut line = Vec::new();
    timeout(REQUEST_TIMEOUT, incoming.read_until(b'\n', &mut line)).await??;
    let mut reader = match admit(&line, streams) {
        Ok(Some(reader)) => reader,
        other => return answer(&mut outgoing, other.map(drop)).await,
    };
    answer(&mut outgoing, Ok(())).await?;
    let mut log = reader.log.subscribe();
    let overdue = async {
        drop(log.wait_for(|log| log.closed).await);
        sleep(LAST_CALL).await;
    };
    tokio::select! {
        sent = reader.send_all(&mut outgoing) => sent,
        // A reader sends nothing after its request, so this read returns when it disconnects.
        _ = incoming.read_u8() => Ok(()),
        () = overdue => Err(io::ErrorKind::TimedOut.into()),
    }
}

fn admit(line: &[u8], streams: &Streams) -> Result<Option<Reader>, String> {
    let request: Request = serde_json::from_slice(line).map_err(|error| format!("unreadable request: {error}"))?;
    let Some(id) = &request.id else { return Ok(None) };
    if id.is_empty() {
        return Err("tracer Id not set".into());
    }
    let log = streams.logs.lock().get(id).cloned();
    let log = log.ok_or_else(|| format!("stream for tracer {} not found", quoted(id)))?;
    if log.borrow().readers() >= READERS_PER_STREAM {
        return Err(format!("stream for tracer {} has {READERS_PER_STREAM} readers already", quoted(id)));
    }
    log.send_modify(|log| log.set_readers(log.readers() + 1));
    let next = log.borrow().position(request.start);
    Ok(Some(Reader { log, next, request, node: Arc::clone(&streams.node) }))
}

struct Reader {
    log: SharedLog,
    next: u64,
    request: Request,
    node: Arc<str>,
}

impl Reader {
    async fn send_all(&mut self, socket: &mut WriteHalf<'_>) -> io::Result<()> {
        let mut changes = self.log.subscribe();
        if self.request.cursors {
            let opening = format!("{}\t\n", changes.borrow().cursor(self.next));
            socket.write_all(opening.as_bytes()).await?;
        }
        loop {
            let (chunk, over) = {
                let log = changes.borrow_and_update();
                (self.next_chunk(&log), log.closed || (self.request.until_stopped && !log.is_running()))
            };
            if !chunk.is_empty() {
                socket.write_all(&chunk).await?;
                self.log.send_if_modified(|log| {
                    log.note_taken(self.next);
                    false
                });
                // The reconciler runs on this thread too, and must not be starved.
                tokio::task::yield_now().await;
            } else if over || changes.changed().await.is_err() {
                return Ok(());
            }
        }
    }

    fn next_chunk(&mut self, log: &Log) -> Vec<u8> {
        let (mut chunk, mut record) = (Vec::new(), Vec::new());
        if self.next < log.first() {
            let notice = missed_notice(&self.node, log.first() - self.next);
            self.next = log.first();
            self.frame(&notice, log, &mut chunk);
        }
        while chunk.len() < CHUNK_BYTES && log.copy(self.next, &mut record).is_some() {
            self.next += 1;
            self.frame(&record, log, &mut chunk);
            record.clear();
        }
        chunk
    }

    fn frame(&self, record: &[u8], log: &Log, chunk: &mut Vec<u8>) {
        if !self.request.cursors {
            return chunk.extend(record);
        }
        let mut rest = record;
        while let Ok(length @ 1..) = io::BufRead::skip_until(&mut &*rest, b'\n')
            && let Some((line, after)) = rest.split_at_checked(length)
        {
            if after.is_empty() {
                let _ = write!(chunk, "{}", log.cursor(self.next));
            }
            chunk.push(b'\t');
            chunk.extend(line);
            rest = after;
        }
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.log.send_modify(|log| log.set_readers(log.readers().saturating_sub(1)));
    }
}
