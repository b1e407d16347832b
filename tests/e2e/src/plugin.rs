//! Commands that go on while a test acts, on pipes or on a pseudo-terminal.

use std::fs::File;
use std::io::{Read, Write as _};
use std::os::fd::{FromRawFd as _, OwnedFd};
use std::process::{Child, Command, Stdio};
use std::ptr::{null, null_mut};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use crate::*;

/// `kubectl tracelet` with these words.
pub fn plugin(words: &str) -> Command {
    let mut command = Command::new("kubectl");
    command.arg("tracelet").args(words.split_whitespace());
    command
}

pub fn try_plugin(words: &str) -> Outcome {
    try_run(&mut plugin(words), "")
}

#[track_caller]
pub fn plugin_output(words: &str) -> String {
    try_plugin(words).expect_success(words)
}

pub fn kubeconfig_with(token: &str, namespace: &str) -> tempfile::NamedTempFile {
    let mut config: Value = serde_json::from_str(&kubectl(&["config", "view", "--flatten", "-o", "json"])).unwrap();
    let context = json!({"cluster": config["clusters"][0]["name"], "user": "tenant", "namespace": namespace});
    config["users"] = json!([{"name": "tenant", "user": {"token": token}}]);
    config["contexts"] = json!([{"name": "tenant", "context": context}]);
    let mut file = tempfile::NamedTempFile::new().unwrap();
    write!(file, "{config}").unwrap();
    file
}

/// The Traces whose spec mentions `mark`, children included.
pub fn traces_with(mark: &str) -> Vec<Value> {
    let mut traces = api::list("/apis/gadget.kinvolk.io/v1alpha1/traces");
    traces.retain(|trace| trace["spec"].to_string().contains(mark));
    traces
}

#[track_caller]
pub fn wait_until_no_trace_has(mark: &str) {
    eventually("the Traces to go", || traces_with(mark).first().map_or(Ok(()), |trace| Err(trace.to_string())));
}

/// A run is announced without a node that takes half a minute to answer, which a busy one may.
#[track_caller]
pub fn wait_until_all_nodes_record(mark: &str) {
    eventually("every node to record", || {
        let counts: Vec<Value> = traces_with(mark).iter().map(|trace| trace["status"]["nodes"].clone()).collect();
        let counts: Vec<&Value> = counts.iter().filter(|count| !count.is_null()).collect();
        let is_whole: bool = !counts.is_empty() && counts.iter().all(|count| count["started"] == nodes().len());
        is_whole.then_some(()).ok_or(format!("{counts:?}"))
    });
}

/// The words of each line.
pub fn cells(table: &str) -> Vec<Vec<&str>> {
    table.lines().map(|line| line.split_whitespace().collect()).collect()
}

#[derive(Default)]
struct Tap {
    bytes: Arc<Mutex<Vec<u8>>>,
    reader: Option<JoinHandle<()>>,
}

impl Tap {
    fn on(mut source: impl Read + Send + 'static) -> Self {
        let bytes = Arc::<Mutex<Vec<u8>>>::default();
        let sink = Arc::clone(&bytes);
        let reader = thread::spawn(move || {
            let mut buffer = [0; 1 << 16];
            while let Ok(length @ 1..) = source.read(&mut buffer) {
                sink.lock().unwrap().extend(&buffer[..length]);
            }
        });
        Self { bytes, reader: Some(reader) }
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes.lock().unwrap()).into_owned()
    }

    fn all(&mut self) -> String {
        self.reader.take().map(JoinHandle::join);
        self.text()
    }
}

/// A running command, which is killed when this is dropped.
pub struct Session {
    child: Child,
    stdout: Tap,
    stderr: Tap,
}

impl Session {
    pub fn start(command: Command) -> Self {
        let mut session = Self::unread(command);
        session.read_stdout();
        session
    }

    /// Nothing reads its standard output until [`Self::read_stdout`].
    pub fn unread(mut command: Command) -> Self {
        let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        Self { stdout: Tap::default(), stderr: Tap::on(child.stderr.take().unwrap()), child }
    }

    pub fn read_stdout(&mut self) {
        self.stdout = Tap::on(self.child.stdout.take().unwrap());
    }

    pub fn close_stdout(&mut self) {
        self.child.stdout = None;
    }

    /// All that it prints counts as standard output.
    pub fn on_terminal(mut command: Command, columns: u16) -> Self {
        let (mut master, mut slave) = (0, 0);
        let size = libc::winsize { ws_row: 24, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
        // SAFETY: the pointers are valid or null, and the new descriptors have no other owner.
        let ends = unsafe {
            assert_eq!(libc::openpty(&mut master, &mut slave, null_mut(), null(), &size), 0);
            [master, slave].map(|end| OwnedFd::from_raw_fd(end))
        };
        // Unlike the originals, copies are closed when another test starts a program.
        let [master, slave] = ends.map(|end| end.try_clone().unwrap());
        command.stdin(slave.try_clone().unwrap()).stdout(slave.try_clone().unwrap()).stderr(slave);
        let child = command.env("TERM", "xterm").env_remove("NO_COLOR").spawn().unwrap();
        Self { child, stdout: Tap::on(File::from(master)), stderr: Tap::default() }
    }

    /// Waits until either output has `text`.
    #[track_caller]
    pub fn wait_for(&mut self, text: &str) {
        eventually(text, || {
            let printed = self.stdout.text() + &self.stderr.text();
            if printed.contains(text) {
                return Ok(());
            }
            if self.child.try_wait().unwrap().is_some() {
                let printed = self.stdout.all() + &self.stderr.all();
                assert!(printed.contains(text), "it ended without {text:?}:\n{printed}");
            }
            Err(printed)
        });
    }

    /// The lines that it has written to standard output so far.
    pub fn whole_lines(&self) -> String {
        let mut text: String = self.stdout.text();
        text.truncate(text.rfind('\n').map_or(0, |end| end + 1));
        text
    }

    pub fn signal(&self, signal: i32) {
        // SAFETY: has no preconditions. The id is still the child's, because it has not been waited for.
        assert_eq!(unsafe { libc::kill(self.child.id().try_into().unwrap(), signal) }, 0);
    }

    #[track_caller]
    pub fn interrupt(self) -> Outcome {
        self.signal(libc::SIGINT);
        self.finish()
    }

    #[track_caller]
    pub fn finish(mut self) -> Outcome {
        let status = eventually("the command to end", || self.child.try_wait().unwrap().ok_or(self.stderr.text()));
        Outcome { code: status.code(), stdout: self.stdout.all(), stderr: self.stderr.all() }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
