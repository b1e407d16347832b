//! Redis's protocol, RESP 2 and 3. A value is passed over by its length, which crates that decode whole frames cannot do.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use super::exchange::{PATH_BYTES, Protocol};
use super::{Exchange, Ledger, Parser, Role, Step, Verdict, decimal, line, start_of};

/// The commands whose first argument is a key or a channel. That of any other may be a value or a password.
const WITH_KEY: &str = "GET SET DEL INCR EXISTS EXPIRE HGET HSET HGETALL MGET MSET SETEX SETNX APPEND BITCOUNT BITFIELD \
    BITPOS BLMOVE BLPOP BRPOP BRPOPLPUSH BZPOPMAX BZPOPMIN COPY DECR DECRBY DUMP EXPIREAT GEOADD GEODIST GEOPOS GEOSEARCH \
    GETBIT GETDEL GETEX GETRANGE GETSET HDEL HEXISTS HINCRBY HINCRBYFLOAT HKEYS HLEN HMGET HMSET HSCAN HSETNX HVALS INCRBY \
    INCRBYFLOAT KEYS LINDEX LINSERT LLEN LMOVE LPOP LPOS LPUSH LRANGE LREM LSET LTRIM MSETNX PERSIST PEXPIRE PEXPIREAT \
    PFADD PFCOUNT PSETEX PSUBSCRIBE PTTL PUBLISH PUNSUBSCRIBE RENAME RESTORE RPOP RPOPLPUSH RPUSH SADD SCARD SDIFF SETBIT \
    SETRANGE SINTER SISMEMBER SMEMBERS SMISMEMBER SMOVE SORT SPOP SPUBLISH SRANDMEMBER SREM SSCAN SSUBSCRIBE STRLEN \
    SUBSCRIBE SUNION SUNSUBSCRIBE TOUCH TTL TYPE UNLINK UNSUBSCRIBE WATCH XACK XADD XAUTOCLAIM XCLAIM XDEL XLEN XPENDING \
    XRANGE XREVRANGE XTRIM ZADD ZCARD ZCOUNT ZINCRBY ZPOPMAX ZPOPMIN ZRANGE ZRANGEBYSCORE ZRANK ZREM ZREMRANGEBYRANK \
    ZREMRANGEBYSCORE ZREVRANGE ZREVRANGEBYSCORE ZREVRANK ZSCAN ZSCORE";
/// The other commands by which a connection is recognised. A reply can look like a command, but seldom like one of these.
const WITHOUT_KEY: &str = "PING AUTH HELLO CLIENT SELECT INFO MULTI EXEC DISCARD EVAL EVALSHA FCALL SCRIPT SCAN CLUSTER \
    COMMAND CONFIG DBSIZE ECHO FLUSHALL FLUSHDB QUIT READONLY ROLE SENTINEL TIME UNWATCH WAIT XGROUP XINFO XREAD XREADGROUP";
/// After these, replies no longer follow commands.
const UNPAIRED: &str = "MONITOR PSYNC SYNC REPLCONF";
const NAME_BYTES: usize = 32;
const TYPES: &[u8] = b"+-:$*_#,(!=%~>|";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Command {
    WithKey,
    WithoutKey,
    Unpaired,
}

impl Command {
    fn named(name: &[u8]) -> Option<Self> {
        static ALL: LazyLock<FxHashMap<&[u8], Command>> = LazyLock::new(|| {
            let lists =
                [(WITH_KEY, Command::WithKey), (WITHOUT_KEY, Command::WithoutKey), (UNPAIRED, Command::Unpaired)];
            let each = |(list, kind): (&'static str, Command)| list.split(' ').map(move |name| (name.as_bytes(), kind));
            lists.into_iter().flat_map(each).collect()
        });
        let mut room: [u8; NAME_BYTES] = [0; _];
        let capitals: &mut [u8] = room.get_mut(..name.len())?;
        capitals.copy_from_slice(name);
        capitals.make_ascii_uppercase();
        ALL.get(&*capitals).copied()
    }
}

fn is_usual(name: &[u8]) -> bool {
    matches!(Command::named(name), Some(Command::WithKey | Command::WithoutKey))
}

/// Whether a command or the first item of a reply is this word, for channels, patterns or shards.
fn is_variant(name: &[u8], word: &[u8]) -> bool {
    name.eq_ignore_ascii_case(word)
        || matches!(name, [b'p' | b'P' | b's' | b'S', rest @ ..] if rest.eq_ignore_ascii_case(word))
}

fn is_subscription(name: &[u8]) -> bool {
    is_variant(name, b"subscribe") || is_variant(name, b"unsubscribe")
}

/// The first item of an array, if it is a short string.
fn first_item(bytes: &[u8]) -> Result<&[u8], Verdict> {
    let number = |bytes: &[u8]| match line(bytes) {
        Some(([_, digits @ ..], length)) => Ok((decimal::<usize>(digits).ok_or(Verdict::No)?, length as usize)),
        None if bytes.len() < 16 => Err(Verdict::More),
        _ => Err(Verdict::No),
    };
    let (count, start) = number(bytes)?;
    let rest: &[u8] = &bytes[start..];
    if count == 0 || rest.first().is_some_and(|&kind| kind != b'$') {
        return Err(Verdict::No);
    }
    match number(rest)? {
        (length @ ..=NAME_BYTES, start) => rest.get(start..start + length).ok_or(Verdict::More),
        _ => Err(Verdict::No),
    }
}

pub(super) fn is_command(bytes: &[u8]) -> Verdict {
    let is_known = |name: &[u8]| Verdict::of(is_usual(name));
    let is_array: Verdict = Verdict::of_prefix(bytes, b"*").and(|| first_item(bytes).map_or_else(|it| it, is_known));
    is_array.or(Verdict::of_prefix(bytes, b"PING\r\n"))
}

#[derive(Default)]
pub(super) struct Redis {
    /// How many items the current message of each role still has, at any depth.
    left: [u64; 2],
    /// The next item of the command, counted from 0.
    argument: u64,
    /// The current reply answers a command, and is not a message from a channel.
    is_answer: bool,
    is_subscriber: bool,
    /// A subscription is confirmed once for each channel, and answered by the first.
    confirmations_owed: u32,
}

impl Parser for Redis {
    fn resumes(&self, role: Role, bytes: &[u8]) -> Verdict {
        match (role, line(bytes)) {
            (Role::Client, _) => is_command(bytes),
            _ if bytes.first().is_none_or(|kind| !TYPES.contains(kind)) => Verdict::No,
            (_, Some((text, length))) => Verdict::of(text.len() as u64 + 2 == length && item(bytes).is_ok()),
            (_, None) => Verdict::More,
        }
    }

    fn read(&mut self, role: Role, bytes: &[u8], ledger: &mut Ledger) -> Step {
        match role {
            Role::Client => self.command(bytes, ledger),
            Role::Server => self.reply(bytes, ledger),
        }
        .unwrap_or_else(|step| step)
    }

    fn lose(&mut self, role: Role) {
        (self.left[role as usize], self.confirmations_owed) = (0, 0);
    }
}

/// One item without those that it holds.
struct Item<'a> {
    kind: u8,
    /// The rest of its first line.
    text: &'a [u8],
    /// What follows that line.
    content: &'a [u8],
    content_bytes: usize,
    length: u64,
    children: u64,
}

fn item(bytes: &[u8]) -> Result<Item<'_>, Step> {
    let (first, length) = line(bytes).ok_or(Step::More)?;
    let (&kind, text) = first.split_first().filter(|(kind, _)| TYPES.contains(kind)).ok_or(Step::Invalid)?;
    let mut item = Item { kind, text, content: &bytes[length as usize..], content_bytes: 0, length, children: 0 };
    if b"$=!*~>%|".contains(&kind) && text != b"-1" {
        let count: u32 = decimal(text).ok_or(Step::Invalid)?;
        match kind {
            b'$' | b'=' | b'!' => (item.content_bytes, item.length) = (count as usize, length + u64::from(count) + 2),
            // Attributes come before the item that they describe.
            b'%' | b'|' => item.children = 2 * u64::from(count) + u64::from(kind == b'|'),
            _ => item.children = count.into(),
        }
    }
    Ok(item)
}

impl Redis {
    fn command(&mut self, bytes: &[u8], ledger: &mut Ledger) -> Result<Step, Step> {
        let left: &mut u64 = &mut self.left[Role::Client as usize];
        if *left > 0 {
            let item: Item<'_> = Some(item(bytes)?).filter(|item| item.kind == b'$').ok_or(Step::Invalid)?;
            if let (1, Some(exchange)) = (self.argument, ledger.attended(Role::Client)) {
                let argument: &[u8] = start_of(item.content, item.content_bytes, PATH_BYTES).ok_or(Step::More)?;
                if Command::named(&exchange.method) == Some(Command::WithKey) {
                    exchange.path = argument.into();
                } else if exchange.method == b"CLIENT" && argument.eq_ignore_ascii_case(b"reply") {
                    return Err(Step::Abandon);
                }
            }
            (*left, self.argument) = (*left - 1, self.argument + 1);
            return Ok(Step::Take(item.length));
        }
        let (first, length) = line(bytes).ok_or(Step::More)?;
        let name: &[u8] = match first {
            [] => return Ok(Step::Overhead(length)),
            [b'*', ..] => {
                let name: &[u8] =
                    first_item(bytes).map_err(|it| if it == Verdict::More { Step::More } else { Step::Invalid })?;
                (*left, self.argument) = (item(bytes)?.children, 0);
                name
            }
            // A command as people type it. Any other line may be part of a value.
            _ => first.split(|&byte| byte == b' ').next().filter(|name| is_usual(name)).ok_or(Step::Invalid)?,
        };
        if Command::named(name) == Some(Command::Unpaired) {
            return Err(Step::Abandon);
        }
        self.is_subscriber |= is_subscription(name);
        let channels: u32 = left.saturating_sub(1) as u32;
        let mut exchange = Exchange { protocol: Protocol::Redis, kind: channels, ..Exchange::default() };
        exchange.set_method(name);
        ledger.open(exchange);
        Ok(Step::Take(length))
    }

    fn reply(&mut self, bytes: &[u8], ledger: &mut Ledger) -> Result<Step, Step> {
        let item: Item<'_> = item(bytes)?;
        if self.left[Role::Server as usize] == 0 {
            self.is_answer = self.begin_reply(&item, bytes, ledger)?;
            self.left[Role::Server as usize] = 1;
            if !self.is_answer {
                ledger.attend(Role::Server, None);
            }
        }
        let left: &mut u64 = &mut self.left[Role::Server as usize];
        *left = (*left - 1).saturating_add(item.children);
        Ok(if *left == 0 && self.is_answer { Step::Finish(item.length) } else { Step::Take(item.length) })
    }

    /// Says whether it answers a command.
    fn begin_reply(&mut self, item: &Item<'_>, bytes: &[u8], ledger: &mut Ledger) -> Result<bool, Step> {
        let name: &[u8] = match item.kind {
            b'*' | b'>' => {
                first_item(bytes).or_else(|it| if it == Verdict::More { Err(Step::More) } else { Ok(&[][..]) })?
            }
            _ => &[],
        };
        // A replica's report: the commands were its primary's, which expects no replies.
        if name == b"REPLCONF" {
            return Err(Step::Abandon);
        }
        let may_be_pushed: bool = item.kind == b'>' || self.is_subscriber;
        let next: Option<&mut Exchange> = ledger.answer_next();
        if may_be_pushed && is_subscription(name) {
            let asked = next.filter(|it| self.confirmations_owed == 0 && it.method.eq_ignore_ascii_case(name));
            self.confirmations_owed = asked.as_ref().map_or(self.confirmations_owed, |it| it.kind).saturating_sub(1);
            return Ok(asked.is_some());
        }
        if item.kind == b'>' || (may_be_pushed && is_variant(name, b"message")) {
            return Ok(false);
        }
        let Some(exchange) = next else {
            ledger.lose();
            return Ok(false);
        };
        if let b'-' | b'!' = item.kind {
            let code: Option<&[u8]> = item.text.split(|&byte| byte == b' ').next().filter(|_| item.kind == b'-');
            exchange.set_error_code(code.unwrap_or_default());
        }
        Ok(true)
    }
}
