//! HTTP/2's header compression, for a reader that may have missed the start.
//!
//! A new entry goes to the front of the table, so the entries that were seen have their right numbers whatever came before.
//! The crates for HPACK give up at the first entry that they lack, and keep every value, private or not.

use std::collections::VecDeque;

use httlib_huffman::DecoderSpeed;

use crate::protocols::route;

const STATIC_ENTRIES: usize = 61;
const ENTRY_OVERHEAD: usize = 32;
const DEFAULT_TABLE_BYTES: usize = 4096;
/// A larger table is followed as far as this.
const MOST_TABLE_BYTES: usize = 64 << 10;
const VALUE_BYTES: usize = 64;

/// The headers that an event shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Name {
    Method,
    Path,
    Status,
    ContentType,
    GrpcStatus,
    Traceparent,
    Other,
    /// It is in a part of the table that was not seen.
    Unknown,
}

struct Entry {
    name: Name,
    /// No more than the sender counts, so that the entry stays for at least as long.
    size: u32,
    value: Box<[u8]>,
}

pub(super) struct Table {
    entries: VecDeque<Entry>,
    size: usize,
    limit: usize,
}

impl Default for Table {
    fn default() -> Self {
        Self { entries: VecDeque::new(), size: 0, limit: DEFAULT_TABLE_BYTES }
    }
}

impl Table {
    /// `None` if the block is malformed.
    pub fn decode(&mut self, mut block: &[u8], mut found: impl FnMut(Name, &[u8])) -> Option<()> {
        while let Some(&first) = block.first() {
            match first {
                0x80.. => {
                    let (name, value) = self.get(integer(&mut block, 7)?)?;
                    found(name, value);
                }
                0x20..0x40 => {
                    self.limit = integer(&mut block, 5)?.min(MOST_TABLE_BYTES);
                    self.evict();
                }
                _ => {
                    let is_kept: bool = first >= 0x40;
                    let name: Name = match integer(&mut block, if is_kept { 6 } else { 4 })? {
                        0 => name_of(&Text::read(&mut block)?.decode()?),
                        index => self.get(index)?.0,
                    };
                    let text: Text<'_> = Text::read(&mut block)?;
                    let value: Box<[u8]> = match name {
                        Name::Other | Name::Unknown => Box::default(),
                        Name::Path => route::path_of(&text.decode()?).into(),
                        _ => text.decode()?.into_iter().take(VALUE_BYTES).collect(),
                    };
                    found(name, &value);
                    if is_kept {
                        // No sender codes a text that would grow by it.
                        let size: usize = ENTRY_OVERHEAD + text.bytes.len().max(value.len());
                        self.entries.push_front(Entry { name, size: size as u32, value });
                        self.size += size;
                        self.evict();
                    }
                }
            }
        }
        Some(())
    }

    fn get(&self, index: usize) -> Option<(Name, &[u8])> {
        const STATUSES: [&[u8]; 7] = [b"200", b"204", b"206", b"304", b"400", b"404", b"500"];
        Some(match index {
            0 => return None,
            2 => (Name::Method, b"GET"),
            3 => (Name::Method, b"POST"),
            4 => (Name::Path, b"/"),
            5 => (Name::Path, b"/index.html"),
            8..=14 => (Name::Status, STATUSES[index - 8]),
            31 => (Name::ContentType, b""),
            1..=STATIC_ENTRIES => (Name::Other, b""),
            _ => self.entries.get(index - STATIC_ENTRIES - 1).map_or((Name::Unknown, b""), |it| (it.name, &it.value)),
        })
    }

    fn evict(&mut self) {
        while self.size > self.limit
            && let Some(oldest) = self.entries.pop_back()
        {
            self.size -= oldest.size as usize;
        }
    }

    /// Any number of entries may have been added unseen.
    pub fn forget(&mut self) {
        *self = Self { limit: self.limit, ..Self::default() };
    }

    pub fn memory(&self) -> usize {
        self.size
    }
}

fn name_of(text: &[u8]) -> Name {
    match text {
        b":method" => Name::Method,
        b":path" => Name::Path,
        b":status" => Name::Status,
        b"content-type" => Name::ContentType,
        b"grpc-status" => Name::GrpcStatus,
        b"traceparent" => Name::Traceparent,
        _ => Name::Other,
    }
}

/// A number that begins in the lowest `bits` of a byte.
fn integer(block: &mut &[u8], bits: u32) -> Option<usize> {
    let mask: usize = (1 << bits) - 1;
    let mut value: usize = usize::from(*block.split_off_first()?) & mask;
    if value < mask {
        return Some(value);
    }
    for shift in [0, 7, 14, 21] {
        let byte: u8 = *block.split_off_first()?;
        value += usize::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

struct Text<'a> {
    bytes: &'a [u8],
    is_coded: bool,
}

impl<'a> Text<'a> {
    fn read(block: &mut &'a [u8]) -> Option<Self> {
        let (is_coded, length): (bool, usize) = (*block.first()? >= 0x80, integer(block, 7)?);
        Some(Self { bytes: block.split_off(..length)?, is_coded })
    }

    fn decode(&self) -> Option<Vec<u8>> {
        if !self.is_coded {
            return Some(self.bytes.into());
        }
        let mut plain: Vec<u8> = Vec::with_capacity(2 * self.bytes.len());
        httlib_huffman::decode(self.bytes, &mut plain, DecoderSpeed::FourBits).ok().map(|()| plain)
    }
}
