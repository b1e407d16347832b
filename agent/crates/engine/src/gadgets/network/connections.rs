//! `tcpconnect` and `tcptracer`, two views of one probe.

use std::time::Duration;

use aya::maps::{HashMap, MapData};
use rustc_hash::FxHashSet;
use tracelet_core::event::Event;
use tracelet_core::event::common::PID;
use tracelet_core::event::json::Word;
use tracelet_core::event::network::{DST_ADDR, DST_PORT, SRC_ADDR, SRC_PORT};
use tracelet_core::gadgets::tcp_connections;
use tracelet_core::gadgets::tcp_connections::{ERR, LATENCY, OPERATION, RESULT};
use tracelet_records::network::{ATTEMPTS, Connection, step};
use zerocopy::{FromBytes as _, IntoBytes as _};

use super::SECOND;
use super::endpoint::write_ends;
use crate::gadgets::decode::write_process;
use crate::kernel::{Hook, Plain, clock, without_preemption};
use crate::output::{Restorer, Saver};
use crate::probe_object;
use crate::tracer::{Attribution, Context, Handler, Implementation, Testable};

/// An attempt that is this old has had its SYN sent again twice.
const PATIENCE: u64 = 5 * SECOND;

const OBJECT: &[u8] = probe_object!("tcp_connections");
/// What ends an attempt is attached before what begins one. `tcpconnect` leaves out the first three.
const HOOKS: &[Hook] = &[
    Hook::new("closing", &["tcp_close"]),
    Hook::new("mptcp_closing", &["mptcp_close"]).optional(),
    Hook::new("grafted", &["security_sock_graft"]).or(&Hook::new("accepted", &["inet_csk_accept"])),
    Hook::new("state_changed", &["inet_sock_set_state"]),
    Hook::new("connect4_ended", &["tcp_v4_connect"]),
    Hook::new("connect6_ended", &["tcp_v6_connect"]).optional(),
    Hook::new("syn_sent", &["tcp_connect"]),
    Hook::new("syn_sending", &["tcp_connect"]),
];

const TESTABLE: Testable = Testable {
    numbers: &[SRC_PORT.field(), DST_PORT.field(), ERR.field(), LATENCY.field()],
    addresses: &[SRC_ADDR.field(), DST_ADDR.field()],
    process: Some(PID.field()),
    text: None,
    ..Testable::NOTHING
};

pub static TCPCONNECT: Implementation = Implementation {
    object: OBJECT,
    hooks: HOOKS.split_at(3).1,
    decode: Some(&decode_attempt),
    testable: TESTABLE,
    handler: &|setup| {
        Ok(Box::new(Attempts { open: setup.probe.take_map("ATTEMPTS")?, reported: FxHashSet::default(), next_look: 0 }))
    },
    ..Implementation::of(&tcp_connections::TCPCONNECT)
};

pub static TCPTRACER: Implementation = Implementation {
    object: OBJECT,
    hooks: HOOKS,
    decode: Some(&decode_step),
    testable: TESTABLE,
    ..Implementation::of(&tcp_connections::TCPTRACER)
};

fn decode_step(record: &[u8], event: &mut Event<'_>) -> Option<()> {
    let connection = Connection::read_from_bytes(record).ok()?;
    let operation = match connection.step {
        step::CONNECTED => "connect",
        step::FAILED => "connect-failed",
        step::ACCEPTED => "accept",
        step::CLOSED => "close",
        _ => return None,
    };
    write(&connection, event.put(OPERATION, Word(operation)));
    Some(())
}

fn decode_attempt(record: &[u8], event: &mut Event<'_>) -> Option<()> {
    write(&Connection::read_from_bytes(record).ok()?, event);
    Some(())
}

fn write(connection: &Connection, event: &mut Event<'_>) {
    write_process(&connection.header, &connection.process, event);
    write_ends(&connection.ends, event);
    let result = match (connection.step, connection.error.cast_signed()) {
        (step::CONNECTED, _) => "connected",
        (step::CONNECTING, _) => "pending",
        (step::FAILED, 0) => "aborted",
        (step::FAILED, libc::ECONNREFUSED) => "refused",
        (step::FAILED, libc::ETIMEDOUT) => "timeout",
        (step::FAILED, libc::ENETUNREACH | libc::EHOSTUNREACH) => "unreachable",
        (step::FAILED, _) => "failed",
        _ => return,
    };
    event.put(RESULT, Word(result)).put(LATENCY, connection.latency).put(ERR, connection.error);
}

/// Reports the attempts that hang, which would otherwise show only after minutes.
struct Attempts {
    open: HashMap<MapData, u64, Plain<Connection>>,
    /// By socket and starting time; only those that are still open.
    reported: FxHashSet<(u64, u64)>,
    next_look: u64,
}

impl Attempts {
    fn report_older_than(&mut self, age: u64, context: &mut Context<'_>) {
        let now = clock::since_boot();
        let mut reported = FxHashSet::default();
        // The walk starts again whenever the entry that it stands on is removed.
        for socket in self.open.keys().take(2 * ATTEMPTS as usize).filter_map(Result::ok) {
            let Ok(Plain(attempt)) = without_preemption(|| self.open.get(&socket, 0)) else { continue };
            let (key, latency) = ((socket, attempt.header.time), now.saturating_sub(attempt.header.time));
            if latency >= age
                && let Attribution::Selected(source) = context.attribute(attempt.header.cgroup)
                && reported.insert(key)
                && !self.reported.contains(&key)
            {
                let record = Connection { latency, ..attempt };
                context.output.record(source, attempt.header.time, record.as_bytes(), &decode_attempt);
            }
        }
        self.reported = reported;
        self.next_look = now + SECOND;
    }
}

impl Handler for Attempts {
    fn tick(&mut self, context: &mut Context<'_>) -> anyhow::Result<()> {
        if clock::since_boot() >= self.next_look {
            self.report_older_than(PATIENCE, context);
        }
        Ok(())
    }

    fn idle_for(&self) -> Duration {
        clock::until(self.next_look)
    }

    fn save(&self, saver: &mut Saver<'_>) -> anyhow::Result<()> {
        saver.put(&self.reported)
    }

    fn restore(&mut self, restorer: &mut Restorer<'_>) -> anyhow::Result<()> {
        restorer.take().map(|reported| self.reported = reported)
    }

    fn finish(&mut self, context: &mut Context<'_>) -> anyhow::Result<()> {
        self.report_older_than(0, context);
        Ok(())
    }
}
