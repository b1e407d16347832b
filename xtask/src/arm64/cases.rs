//! For each gadget, an action and values that it must give. `/32/busybox` is a 32-bit program.

use serde_json::{Value, json};

use crate::shell::quote;

pub struct Case {
    pub gadget: &'static str,
    flags: &'static str,
    action: &'static str,
    pub expected: Vec<Value>,
}

impl Case {
    /// A line for the guest's shell.
    pub fn command(&self) -> String {
        let scope = if self.gadget == "ebpftop" { "" } else { "--cgroup subject" };
        format!("trace {} {} {scope} {}", quote(self.action), self.gadget, self.flags)
    }
}

pub fn all() -> Vec<Case> {
    [processes(), system(), network(), summaries()].into_iter().flatten().collect()
}

fn case<const N: usize>(gadget: &'static str, flags: &'static str, action: &'static str, expected: [Value; N]) -> Case {
    Case { gadget, flags, action, expected: expected.into() }
}

fn processes() -> Vec<Case> {
    vec![
        case(
            "execsnoop",
            "-p paths",
            "cd /tmp; /bin/true a 'b c'; /bin/env /absent d; /32/busybox env /absent32 e f",
            [
                json!({"args": ["/bin/true", "a", "b c"], "ret": 0, "cwd": "/tmp", "exepath": "/bin/busybox"}),
                json!({"args": ["/absent", "d"], "ret": -2}),
                json!({"args": ["/32/busybox", "env", "/absent32", "e", "f"], "ret": 0}),
                json!({"args": ["/absent32", "e", "f"], "ret": -2}),
            ],
        ),
        case(
            "opensnoop",
            "",
            "/bin/ls /tmp; /32/busybox ls /32; workload summary disk direct /dev/loop0 0 0; /bin/cat /absent",
            [
                json!({"path": "/tmp", "fd": 3, "flags": ["O_DIRECTORY"]}),
                json!({"path": "/32", "fd": 3, "flags": ["O_DIRECTORY"]}),
                json!({"path": "/dev/loop0", "flags": ["O_RDWR", "O_DIRECT"]}),
                json!({"path": "/absent", "err": 2}),
            ],
        ),
        case("process-collector", "", "", [json!({"comm": "workload", "uid": 0})]),
        case(
            "traceloop",
            "",
            "/32/busybox mkdir /absent/32; /bin/ls /absent/64",
            [
                json!({"syscall": "mkdir", "parameters": [{"content": "\"/absent/32\""}]}),
                json!({"syscall": "newfstatat", "parameters": [{"content": "\"/absent/64\""}]}),
            ],
        ),
        case(
            "seccomp",
            "",
            "workload recorder curious",
            [json!({"architectures": ["SCMP_ARCH_AARCH64"], "syscalls": [{"names": ["getsid", "execve"]}]})],
        ),
    ]
}

fn system() -> Vec<Case> {
    vec![
        case(
            "sigsnoop",
            "",
            "workload system signals mark; /32/busybox kill -HUP 5000001",
            [
                json!({"comm": "mark", "signal": "SIGUSR1", "ret": 0}),
                json!({"signal": "SIGUSR2", "syscall": "kill", "tpid": 5_000_000, "ret": -3}),
                json!({"signal": "SIGHUP", "syscall": "kill", "tpid": 5_000_001, "ret": -3}),
            ],
        ),
        case(
            "mountsnoop",
            "",
            "workload system mounts mounted; /32/busybox mount -t tmpfs -o size=3m small /absent",
            [
                json!({"operation": "mount", "source": "scratch", "data": "size=1m", "flags": ["MS_NOSUID"], "ret": 0}),
                json!({"operation": "fsconfig", "data": "size=2m", "ret": 0}),
                json!({"operation": "mount", "source": "small", "target": "/absent", "data": "size=3m", "ret": -2}),
            ],
        ),
        case(
            "capabilities",
            "",
            "workload system capabilities mark; /32/busybox chroot /32 /busybox true",
            [
                json!({"syscall": "acct", "capName": "SYS_PACCT", "verdict": "Allow"}),
                json!({"syscall": "acct", "capName": "SYS_PACCT", "verdict": "Deny"}),
                json!({"syscall": "chroot", "capName": "SYS_CHROOT", "verdict": "Allow"}),
            ],
        ),
        case(
            "audit-seccomp",
            "",
            "workload system filtered mark",
            [json!({"syscall": "getppid", "code": "log"}), json!({"syscall": "getsid", "code": "kill_process"})],
        ),
        case(
            "fsslower",
            "-p filesystem=tmpfs -p minlatency=0",
            "workload system files mark /tmp",
            [
                json!({"file": "mark", "op": "W", "bytes": 3000, "offset": 100}),
                json!({"file": "mark", "op": "R", "bytes": 2000, "offset": 1100}),
                json!({"file": "mark", "op": "F"}),
            ],
        ),
        case("oomkill", "", "workload system exhaust mark", [json!({"kcomm": "mark", "pages": 16384})]),
    ]
}

fn network() -> Vec<Case> {
    vec![
        case(
            "bindsnoop",
            "",
            "workload network bind tcp ::1 7100 R",
            [json!({"proto": "TCP", "addr": "::1", "port": 7100, "opts": ".R...", "ret": 0})],
        ),
        case(
            "tcpconnect",
            "",
            "workload network connect 127.0.0.1 7000 + connect ::1 7101",
            [
                json!({"dst": {"addr": "127.0.0.1", "port": 7000}, "result": "connected"}),
                json!({"dst": {"addr": "::1", "port": 7101}, "result": "refused"}),
            ],
        ),
        case(
            "tcptracer",
            "",
            "workload network pair 127.0.0.1 7102",
            [
                json!({"operation": "connect", "dst": {"port": 7102}}),
                json!({"operation": "accept", "src": {"port": 7102}}),
                json!({"operation": "close", "src": {"port": 7102}}),
            ],
        ),
        case(
            "tcpretrans",
            "",
            "workload network deaf-sender 127.0.0.1 7103",
            [json!({"dst": {"port": 7103}, "bytes": 100})],
        ),
        case(
            "tcpdrop",
            "",
            "workload network deaf-sender 127.0.0.1 7104",
            [json!({"dst": {"port": 7104}, "reason": "TCP_OLD_DATA"})],
        ),
        case(
            "dns",
            "",
            "workload network query udp 127.0.0.1 a.example 1 + query tcp ::1 b.example 28",
            [
                json!({"qr": "R", "protocol": "UDP", "name": "a.example.", "addresses": ["192.0.2.7"]}),
                json!({"qr": "R", "protocol": "TCP", "name": "b.example.", "addresses": ["2001:db8::7"]}),
            ],
        ),
        case(
            "snisnoop",
            "",
            "workload network hello 127.0.0.1 7000 c.example split",
            [json!({"name": "c.example", "comm": "workload", "dst": {"port": 7000}})],
        ),
        case("network-graph", "", "workload network echo 192.0.2.1 7000", [json!({"proto": "UDP", "port": 7000})]),
        case("socket-collector", "", "", [json!({"protocol": "TCP", "src": {"port": 7000}, "status": "LISTEN"})]),
    ]
}

fn summaries() -> Vec<Case> {
    const DISK: &str = "workload summary disk mark /dev/loop0 1 0";
    vec![
        case(
            "filetop",
            "-p interval=600",
            "workload summary files mark",
            [json!({"filename": "mark", "reads": 3, "rbytes": 1030, "writes": 4, "wbytes": 3030})],
        ),
        case(
            "tcptop",
            "-p interval=600",
            "workload summary traffic mark 127.0.0.1",
            [json!({"comm": "mark", "sent": 3000, "received": 50})],
        ),
        case("biotop", "-p interval=600", DISK, [json!({"comm": "mark", "disk": "loop0", "ops": 1, "bytes": 4096})]),
        case("biolatency", "-p disk=loop0", DISK, [json!({"intervals": [{"count": 1}]})]),
        case("ebpftop", "-p interval=600", "true", [json!({"type": "Tracing"})]),
        case(
            "profile",
            "",
            "workload summary spin mark 2000",
            [json!({"comm": "mark", "userStack": ["workload::summary::spin::hot_loop"]})],
        ),
    ]
}
