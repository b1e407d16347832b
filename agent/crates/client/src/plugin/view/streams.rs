//! Reads the stream of each of a Trace's nodes through exec, and resumes one that breaks.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, bail};
use kube::ResourceExt as _;
use tokio::io::{AsyncBufReadExt as _, AsyncReadExt as _};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tracelet_core::api::{PARENT_LABEL, Stored, Trace};
use tracelet_core::backoff::Backoff;
use tracelet_core::stream::{Cursor, Start};

use crate::Exit;
use crate::plugin::agents::Remote;
use crate::plugin::cluster::{Cluster, is_not_found};
use crate::plugin::list::Query;
use crate::plugin::watched::Watched;
use crate::plugin::{agents, list};
use crate::report::causes;

const QUEUED_LINES: usize = 1024;
const LONGEST_LINE: u64 = 16 << 20;
/// Once the run is over, a node gets this many more tries, and this long between two lines.
const LAST_TRIES: u32 = 3;
const LAST_SILENCE: Duration = Duration::from_secs(60);

pub enum Message {
    /// A node's stream is open, for the first time or again.
    Opened(Arc<str>),
    Line {
        node: Arc<str>,
        text: String,
    },
    /// Nothing more will come from this node.
    Ended(Arc<str>),
    Trouble(String),
}

pub struct Streams {
    cluster: Cluster,
    start: Start,
    sender: mpsc::Sender<Message>,
    messages: mpsc::Receiver<Message>,
    /// Each gives `Err` with the reason why its node's stream was not read to the end.
    readers: JoinSet<Result<(), String>>,
    /// The UIDs of the Traces that have a reader.
    attached: BTreeSet<String>,
    /// What the Trace said of its nodes when they were last looked up.
    nodes: Option<String>,
    unread: Vec<String>,
}

impl Streams {
    pub fn new(cluster: &Cluster, start: Start) -> Self {
        let (sender, messages) = mpsc::channel(QUEUED_LINES);
        let (readers, attached, unread) = Default::default();
        Self { cluster: cluster.clone(), start, sender, messages, readers, attached, nodes: None, unread }
    }

    pub fn readers(&self) -> usize {
        self.readers.len()
    }

    /// Starts reading from each node that has joined the run. If that fails, the next call tries again.
    pub async fn attach(&mut self, watched: &Watched) -> anyhow::Result<()> {
        let nodes = Some(format!("{:?}", (&watched.status().nodes, watched.status().state)));
        if self.nodes == nodes {
            return Ok(());
        }
        let traces = if watched.trace.spec.node.is_empty() {
            let labels = format!("{PARENT_LABEL}={}", watched.trace.uid().unwrap_or_default());
            let namespace = watched.trace.metadata.namespace.as_deref();
            let query = Query { namespace, labels: Some(&labels), with_children: true, with_output: false };
            list::traces(&self.cluster, query).await.context("cannot find the Trace's nodes")?
        } else {
            vec![watched.trace.clone()]
        };
        self.nodes = nodes;
        for trace in traces {
            let has_run = trace.status.as_ref().is_some_and(|status| status.state.is_some());
            if has_run && self.attached.insert(trace.uid().unwrap_or_default()) {
                let (cluster, node) = (self.cluster.clone(), trace.spec.node.as_str().into());
                self.readers
                    .spawn(Reader { cluster, trace, node, start: self.start, sender: self.sender.clone() }.run());
            }
        }
        Ok(())
    }

    /// Nothing is lost if it is cancelled.
    pub async fn next(&mut self) -> Message {
        match self.next_while_reading().await {
            Some(message) => message,
            None => std::future::pending().await,
        }
    }

    /// After the run: `None` once each stream has ended, or is given up on.
    pub async fn next_of_the_last(&mut self) -> Option<Message> {
        tokio::time::timeout(LAST_SILENCE, self.next_while_reading()).await.unwrap_or_else(|_| {
            self.unread.push("a node's stream did not end".into());
            None
        })
    }

    async fn next_while_reading(&mut self) -> Option<Message> {
        loop {
            tokio::select! {
                biased;
                message = self.messages.recv() => return message,
                ended = self.readers.join_next() => match ended {
                    Some(outcome) => self.unread.extend(outcome.ok().and_then(Result::err)),
                    None => return self.messages.try_recv().ok(),
                },
            }
        }
    }

    pub fn completeness(self) -> anyhow::Result<()> {
        self.unread.into_iter().next().map_or(Ok(()), |why| Err(Exit::Partial(why).into()))
    }
}

struct Reader {
    cluster: Cluster,
    trace: Trace,
    node: Arc<str>,
    start: Start,
    sender: mpsc::Sender<Message>,
}

impl Reader {
    async fn run(mut self) -> Result<(), String> {
        let outcome: Result<(), String> = self.read_to_end().await;
        let _ = self.sender.send(Message::Ended(self.node)).await;
        outcome
    }

    async fn read_to_end(&mut self) -> Result<(), String> {
        let (mut failures, mut last_tries) = (0, 0);
        loop {
            let before = self.start;
            let outcome = self.read().await;
            failures = if self.start == before { failures + 1 } else { 1 };
            if let Err(error) = &outcome {
                let why = format!("cannot read the stream of {}: {}", self.node, causes(error));
                if last_tries >= LAST_TRIES {
                    return Err(why);
                }
                let _ = self.sender.send(Message::Trouble(format!("{why}, trying again"))).await;
            }
            // A stream also ends just before its Trace says so, and while a restarted agent resumes the run.
            for pause in [Duration::from_millis(100), Backoff::REQUESTS.delay_after(failures + 2)] {
                tokio::time::sleep(pause).await;
                if self.is_over().await {
                    last_tries += 1;
                    break;
                }
            }
            if outcome.is_ok() && last_tries > 0 {
                return Ok(());
            }
        }
    }

    async fn is_over(&self) -> bool {
        let api = self.cluster.traces(&self.trace.namespace().unwrap_or_default());
        match self.cluster.answer(api.get(&self.trace.name_any())).await {
            Ok(Ok(Stored(trace))) => !trace.is_started(),
            Ok(Err(error)) => is_not_found(&error),
            Err(_) => false,
        }
    }

    async fn read(&mut self) -> anyhow::Result<()> {
        let pods = agents::list(&self.cluster, Some(&self.node)).await?;
        let pod = pods.iter().find(|pod| pod.metadata.deletion_timestamp.is_none()).context("it has no agent")?;
        let mut command = ["stream", "--cursors", "--until-stopped", "--while-stdin"].map(String::from).to_vec();
        command.push(self.trace.stream_id());
        match self.start {
            Start::Recent => {}
            Start::Run => command.push("--from-start".into()),
            Start::After(cursor) => command.push(format!("--after={cursor}")),
        }
        let mut remote = Remote::start(&self.cluster, pod, &command).await?;
        let (mut record, mut line) = (String::new(), Vec::new());
        // Half a line, or half a record, comes again after the cursor of the last whole one.
        while (&mut remote.output).take(LONGEST_LINE).read_until(b'\n', &mut line).await? > 0 {
            let text = String::from_utf8_lossy(&line);
            let (cursor, text) =
                text.strip_suffix('\n').and_then(|text| text.split_once('\t')).context("it broke off")?;
            record += text;
            if let Ok(cursor) = cursor.parse::<Cursor>() {
                self.start = Start::After(cursor);
                let (node, text) = (Arc::clone(&self.node), std::mem::take(&mut record));
                self.sender
                    .send(if text.is_empty() { Message::Opened(node) } else { Message::Line { node, text } })
                    .await?;
            } else if record.len() as u64 > LONGEST_LINE {
                bail!("a record has no end");
            } else {
                record.push('\n');
            }
            line.clear();
        }
        remote.finish().await
    }
}
