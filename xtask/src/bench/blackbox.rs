//! What the black box adds to real servers under load.

use anyhow::Result;

use super::counter::{Counter, Work};
use super::instructions::tracelet;
use super::{Targets, profile};

const REQUESTS: u32 = 20_000;

pub fn run(counter: &Counter, targets: &mut Targets) -> Result<()> {
    let mut measure = |name: &str, client: &str| -> Result<()> {
        let job: Work = Work { selected: false, count: REQUESTS, ..counter.job(client)? };
        let (alone, serving): (f64, f64) = counter.serving(job)?;
        let added: f64 = counter.measure(&tracelet("blackbox"), 1, "-", &[job])?.costs[0] - alone;
        println!("{:<52}{serving:>10.0}{added:>10.0}", format!("{name}: to serve, and added"));
        targets.at_most(&format!("{name}, percent added"), 100.0 * added / serving, 2.0);
        profile::print(counter, "blackbox", "blackbox", &format!("request to {name}"), job)
    };
    println!();
    counter.start_program("selected", "exec nginx -e stderr -c /opt/shop.conf")?;
    let h2load: String = format!("exec h2load --h1 -n {REQUESTS} -c 4 http://127.0.0.1:8080/status/200/1");
    measure("nginx", &h2load)?;
    measure("nginx, a connection each", &format!("{h2load} -H 'Connection: close'"))?;
    counter.start_program("selected", "exec redis-server --save '' --hz 1")?;
    measure("redis", &format!("exec redis-benchmark -n {} -c 4 -t set,get", REQUESTS / 2))
}
