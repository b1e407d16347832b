//! Threads that spend a known part of their time in one kind of wait, and measure it by the kernel's own accounts.

use std::fs;
use std::io::{Read as _, Write as _};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::fd::AsRawFd as _;
use std::os::unix::fs::FileExt as _;
use std::sync::{Condvar, Mutex};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, bail, ensure};

use super::{Block, open_direct, spin};

const STEP: Duration = Duration::from_millis(50);
const IDLE_THREADS: usize = 40;
const CONTENDERS: usize = 3;

type Step = Box<dyn FnMut(&mut Meter) -> Result<()> + Send>;

static WORK: (Mutex<()>, Condvar) = (Mutex::new(()), Condvar::new());
static CONTENDED: Mutex<()> = Mutex::new(());

/// Prints the percent of its time that the thread `worker` has spent running, and blocked in the wait of this kind.
pub fn run(kind: &str, duration: Duration) -> Result<()> {
    for _ in 0..IDLE_THREADS {
        spawn("pool", || drop(WORK.0.lock().map(|guard| WORK.1.wait_while(guard, |()| true))))?;
    }
    let mut step: Step = match kind {
        "spin" => Box::new(|_| {
            busy(STEP);
            Ok(())
        }),
        "sleep" => Box::new(|meter| {
            busy(STEP);
            meter.around(|| {
                sleep(3 * STEP);
                Ok(())
            })
        }),
        "lock" => {
            for _ in 0..CONTENDERS {
                spawn("rival", || while contend(&mut Meter::default()).is_ok() {})?;
            }
            Box::new(contend)
        }
        "peer" | "epoll" => {
            let (mut peer, with_epoll): (TcpStream, bool) = (slow_peer()?, kind == "epoll");
            Box::new(move |meter| ask_peer(&mut peer, with_epoll, meter))
        }
        device if device.starts_with("/dev/") => {
            let device: fs::File = open_direct(device)?;
            Box::new(move |meter| meter.around(|| Ok(device.read_exact_at(&mut Block([0; 4096]).0, 0)?)))
        }
        _ => bail!("unknown kind of wait {kind:?}"),
    };
    let work = move || -> Result<()> {
        let (start, mut meter): (Instant, Meter) = (Instant::now(), Meter::default());
        while start.elapsed() < duration {
            step(&mut meter)?;
        }
        let ([running, delayed], whole): ([f64; 2], f64) = (accounts()?, start.elapsed().as_secs_f64());
        let [running, delayed, blocked] = [running, delayed, meter.blocked].map(|seconds| 100.0 * seconds / whole);
        println!(r#"{{"running":{running:.1},"delayed":{delayed:.1},"blocked":{blocked:.1}}}"#);
        Ok(())
    };
    spawn("worker", work)?.join().ok().context("the worker panicked")?
}

fn spawn<T: Send + 'static>(name: &str, work: impl FnOnce() -> T + Send + 'static) -> Result<thread::JoinHandle<T>> {
    Ok(thread::Builder::new().name(name.into()).spawn(work)?)
}

/// The seconds for which this thread has run, and has been ready to but could not.
fn accounts() -> Result<[f64; 2]> {
    let text: String = fs::read_to_string("/proc/thread-self/schedstat")?;
    let delayed: f64 = text.split(' ').nth(1).context("no run delay")?.parse()?;
    Ok([spin::cpu_time(libc::CLOCK_THREAD_CPUTIME_ID).as_secs_f64(), delayed / 1e9])
}

#[derive(Default)]
struct Meter {
    blocked: f64,
}

impl Meter {
    fn around<T>(&mut self, wait: impl FnOnce() -> Result<T>) -> Result<T> {
        let reading = || anyhow::Ok((accounts()?.iter().sum::<f64>(), Instant::now()));
        let ((before, start), result, (after, end)) = (reading()?, wait()?, reading()?);
        self.blocked += (end - start).as_secs_f64() - (after - before);
        Ok(result)
    }
}

#[inline(never)]
fn busy(cpu_time: Duration) {
    let end: Duration = spin::cpu_time(libc::CLOCK_THREAD_CPUTIME_ID) + cpu_time;
    while spin::cpu_time(libc::CLOCK_THREAD_CPUTIME_ID) < end {
        std::hint::black_box(spin::hot_loop());
    }
}

#[inline(never)]
fn contend(meter: &mut Meter) -> Result<()> {
    let guard = meter.around(|| CONTENDED.lock().ok().context("the lock is poisoned"))?;
    sleep(STEP);
    drop(guard);
    // Without a pause, the same thread would take the lock again.
    sleep(STEP / 5);
    Ok(())
}

/// It answers each byte after a while.
fn slow_peer() -> Result<TcpStream> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let client = TcpStream::connect(listener.local_addr()?)?;
    let (mut server, _) = listener.accept()?;
    spawn("peer", move || {
        while server.read_exact(&mut [0]).inspect(|()| sleep(6 * STEP)).and_then(|()| server.write_all(&[0])).is_ok() {}
    })?;
    Ok(client)
}

#[inline(never)]
fn ask_peer(peer: &mut TcpStream, with_epoll: bool, meter: &mut Meter) -> Result<()> {
    peer.write_all(&[0])?;
    meter.around(|| {
        if with_epoll {
            let mut event = libc::epoll_event { events: libc::EPOLLIN as u32, u64: 0 };
            // SAFETY: the event outlives the calls, and the new descriptor has no other user.
            unsafe {
                let epoll: i32 = libc::epoll_create1(0);
                libc::epoll_ctl(epoll, libc::EPOLL_CTL_ADD, peer.as_raw_fd(), &raw mut event);
                ensure!(libc::epoll_wait(epoll, &raw mut event, 1, -1) == 1 && libc::close(epoll) == 0);
            }
        }
        Ok(peer.read_exact(&mut [0])?)
    })?;
    sleep(2 * STEP);
    Ok(())
}
