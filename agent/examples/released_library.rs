//! A program that uses only the first release's library, with a gadget of its own. The upgrade test runs it as root.
//!
//! It traces every open on the machine until its standard input ends, and then prints the output and the account.

#![allow(deprecated, reason = "it stands for programs that were written before the deprecations")]

use std::io;
use std::path::Path;

use tracelet::gadgets::{self, Context, Gadget, Recorder};
use tracelet::kernel::Kernel;
use tracelet::output::{Destination, Output, Source};
use tracelet::tracer::{DEFAULT_RING_BYTES, NodeContext, Population, RunSpec, Settings, Tracer};
use tracelet_records::Header;

/// Writes what `opensnoop` does, and warns of how many records that was.
struct Counting(u64);

impl Recorder for Counting {
    fn record(&mut self, gadget: &Gadget, source: &Source, header: &Header, record: &[u8], output: &mut Output) {
        self.0 += 1;
        match gadget.format {
            Some(format) => output.record(source, header.time, record, format),
            None => output.omit(1),
        }
    }

    fn finish(&mut self, context: &mut Context<'_>) -> anyhow::Result<()> {
        context.output.warn("count", format!("{} records", self.0));
        Ok(())
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let opensnoop: &Gadget = gadgets::find("opensnoop").ok_or_else(|| anyhow::anyhow!("opensnoop is missing"))?;
    let own = Gadget { name: "opencount", recorder: |_| Ok(Box::new(Counting(0))), ..*opensnoop };
    let spec = RunSpec {
        settings: Settings {
            params: own.parse_parameters(None).map_err(anyhow::Error::msg)?,
            output_bytes: 1 << 20,
            ..Settings::default()
        },
        gadget: Box::leak(Box::new(own)),
        destination: Destination::Status,
        ring_bytes: DEFAULT_RING_BYTES,
        tenant: None,
        earlier: None,
    };
    let tracer = Tracer::of(Kernel::open(Path::new("/sys/fs/cgroup"))?, Population::Host, NodeContext::default());
    let run = tracer.start(spec).await?;
    eprintln!("tracing");
    io::copy(&mut io::stdin(), &mut io::sink())?;
    let report = run.stop().await?;
    print!("{}", report.output.unwrap_or_default());
    println!("{}", serde_json::json!({"events": report.events, "warnings": report.warnings}));
    Ok(())
}
