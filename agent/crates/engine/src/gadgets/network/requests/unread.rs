//! The connections whose requests cannot be shown, so that silence never looks like no traffic.

use std::collections::BTreeSet;

use super::connection::Connection;
use crate::output::Output;
use crate::protocols::Standing;

const EXAMPLES: usize = 5;

#[derive(Clone, Default)]
struct Tally {
    count: u64,
    examples: BTreeSet<String>,
}

#[derive(Clone, Default)]
pub struct Unread {
    encrypted: Tally,
    foreign: Tally,
}

impl Unread {
    /// Counts it if it is one, and says whether it is an encrypted one.
    pub fn note(&mut self, connection: &Connection) -> bool {
        let tally: &mut Tally = match connection.standing() {
            _ if connection.has_session => return false,
            Standing::Encrypted => &mut self.encrypted,
            Standing::Abandoned => &mut self.foreign,
            _ if connection.ordered.conversation.is_foreign() => &mut self.foreign,
            _ => return false,
        };
        tally.count += 1;
        if tally.examples.len() < EXAMPLES {
            tally.examples.insert(connection.party.describe());
        }
        connection.standing() == Standing::Encrypted
    }

    pub fn warn(&self, output: &mut Output) {
        for (topic, Tally { count, examples }, what) in [
            (
                "encrypted",
                &self.encrypted,
                "Encrypted connections that could not be read, as only OpenSSL and Go's crypto/tls can",
            ),
            ("foreign", &self.foreign, "Connections in which no request was recognised"),
        ] {
            let examples: Vec<&str> = examples.iter().map(String::as_str).collect();
            match count {
                0 => output.clear_warning(topic),
                _ => output.warn(topic, format!("{what}: {count}, such as {}", examples.join(", "))),
            }
        }
    }
}
