//! The plugin's build for Windows, run under Wine against the cluster.

use std::process::Command;
use std::{env, fs};

use tempfile::TempDir;
use tracelet_e2e::plugin::*;
use tracelet_e2e::*;

/// A fresh Windows, whose processes end with it.
struct Wine(TempDir);

impl Wine {
    fn new() -> Self {
        let wine = Self(TempDir::new().unwrap());
        // Started by the first program instead, Wine's services would hold its pipes open.
        let log = tempfile::tempfile().unwrap();
        assert!(
            wine.command("wineserver").arg("--persistent").stderr(log.try_clone().unwrap()).status().unwrap().success()
        );
        assert!(wine.command("wineboot").stdout(log.try_clone().unwrap()).stderr(log).status().unwrap().success());
        wine.add_process_prng();
        wine
    }

    /// Rust gets its random numbers from a library that Windows 10 has and Wine 8.0 lacks. This one forwards the call.
    fn add_process_prng(&self) {
        let (exports, library) =
            (self.0.path().join("exports.def"), self.0.path().join("drive_c/windows/system32/bcryptprimitives.dll"));
        if !library.exists() {
            fs::write(&exports, "EXPORTS\nProcessPrng = advapi32.SystemFunction036\n").unwrap();
            run(Command::new("x86_64-w64-mingw32-gcc").args(["-shared", "-o"]).args([library, exports]));
        }
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        // Without the overrides, Wine offers to download .NET and a browser.
        command.env("WINEPREFIX", self.0.path()).env("WINEDEBUG", "-all").env("WINEDLLOVERRIDES", "mscoree,mshtml=");
        command
    }

    fn plugin(&self, words: &str) -> Command {
        let mut command = self.command("wine");
        command.arg(env::var_os("TRACELET_WINDOWS_PLUGIN").unwrap()).args(words.split_whitespace());
        command
    }
}

impl Drop for Wine {
    fn drop(&mut self) {
        let _ = self.command("wineserver").arg("--kill").status();
    }
}

/// One test, because setting Wine up takes longer than all of it.
#[test]
fn the_windows_plugin_traces_a_pod_and_prints_what_the_linux_one_does() {
    let (wine, pod, mark) = (Wine::new(), any_node().neighbour(), unique("windows"));
    for route in ["stream", "status"] {
        let words = format!("run execsnoop {} -n shared -l !{mark} --via {route} -o json", pod.name);
        let mut session = Session::start(wine.plugin(&words));
        session.wait_for("Tracing with");
        pod.exec(&["/bin/true", &mark, "é b"]);
        session.wait_for("é b");
        // Wine turns the signal into a Ctrl-C.
        let events = json_lines(&session.interrupt().expect_success(route));
        let marked = Vec::from_iter(events.iter().filter(|event| event["args"][1] == mark));
        assert_eq!(marked.len(), 1, "{events:?}");
        assert_includes(marked[0], json!({"args": ["/bin/true", mark, "é b"], "k8s": {"podName": pod.name}}));
        wait_until_no_trace_has(&mark);
    }

    run(&mut wine.plugin(&format!("run opensnoop {} -n shared --detach {mark}", pod.name)));
    let _trace = Trace::adopt(SHARED_NAMESPACE, &mark);
    pod.sh(&format!("cat /{mark}; true"));
    assert_eq!(run(&mut wine.plugin(&format!("stop {mark} -n shared"))), format!("trace/{mark} stopped\n"));
    for words in [format!("show {mark} -n shared"), format!("show {mark} -n shared -o yaml"), "gadgets dns".into()] {
        let printed = run(&mut wine.plugin(&words));
        assert_eq!(printed, plugin_output(&words));
        assert!(printed.contains(&format!("/{mark}")) || words.starts_with("gadgets"), "{printed}");
    }
    assert_eq!(try_run(&mut wine.plugin("run execsnop"), "").code, Some(2));
}
