//! Writes JSON straight into a buffer. serde costs several times as much for each event, and cannot
//! take the bytes that a pod chose for a file name.

/// An open JSON object. Keys are the project's own literals, so they are not escaped.
pub struct Object<'a> {
    pub(super) buffer: &'a mut Vec<u8>,
    pub(super) empty: bool,
}

/// A value that [`Object::put`] can write.
pub trait Value {
    /// Appends the value as JSON.
    fn write(&self, buffer: &mut Vec<u8>);
    /// Whether it is 0, false or empty, which [`Object::put_some`] leaves out.
    fn is_zero(&self) -> bool;
}

/// Text that is known to need no escaping, such as the name of a flag.
#[derive(Clone, Copy)]
pub struct Word<'a>(pub &'a str);

impl Object<'_> {
    /// Writes `{`, what `fill` adds, and `}`.
    #[inline]
    pub fn write(buffer: &mut Vec<u8>, fill: impl FnOnce(&mut Object<'_>)) {
        buffer.push(b'{');
        fill(&mut Object { buffer, empty: true });
        buffer.push(b'}');
    }

    /// Members without braces, for [`Self::splice`].
    pub fn members(fill: impl FnOnce(&mut Object<'_>)) -> Vec<u8> {
        let mut buffer = Vec::new();
        fill(&mut Object { buffer: &mut buffer, empty: true });
        buffer
    }

    #[inline(always)]
    fn key(&mut self, key: &'static str) {
        // One check for room, and constant-size copies once inlined.
        self.buffer.reserve(key.len() + 4);
        if !std::mem::take(&mut self.empty) {
            self.buffer.push(b',');
        }
        self.buffer.push(b'"');
        self.buffer.extend_from_slice(key.as_bytes());
        self.buffer.extend_from_slice(b"\":");
    }

    /// Begins a member, and gives the buffer for its value. `prefix` is `,"key":`.
    #[inline(always)]
    pub(super) fn begin(&mut self, prefix: &'static str) -> &mut Vec<u8> {
        match prefix.as_bytes() {
            [_, without_comma @ ..] if std::mem::take(&mut self.empty) => self.buffer.extend_from_slice(without_comma),
            with_comma => self.buffer.extend_from_slice(with_comma),
        }
        self.buffer
    }

    /// Writes one member.
    #[inline(always)]
    pub fn put(&mut self, key: &'static str, value: impl Value) -> &mut Self {
        self.key(key);
        value.write(self.buffer);
        self
    }

    /// Leaves the key out when the value is 0, false or empty.
    #[inline(always)]
    pub fn put_some(&mut self, key: &'static str, value: impl Value) -> &mut Self {
        if value.is_zero() { self } else { self.put(key, value) }
    }

    /// Writes a member that is an array.
    #[inline]
    pub fn list<V: Value>(&mut self, key: &'static str, items: impl IntoIterator<Item = V>) -> &mut Self {
        self.sequence(key, items, |item, buffer| item.write(buffer))
    }

    /// A list of objects.
    pub fn objects<T>(
        &mut self,
        key: &'static str,
        items: impl IntoIterator<Item = T>,
        mut fill: impl FnMut(T, &mut Object<'_>),
    ) -> &mut Self {
        self.sequence(key, items, |item, buffer| Object::write(buffer, |object| fill(item, object)))
    }

    /// Writes a member that is an object, whose own members `fill` writes.
    pub fn object(&mut self, key: &'static str, fill: impl FnOnce(&mut Object<'_>)) -> &mut Self {
        self.key(key);
        Object::write(self.buffer, fill);
        self
    }

    /// Adds members that are serialised already.
    #[inline]
    pub fn splice(&mut self, members: &[u8]) -> &mut Self {
        if !members.is_empty() {
            if !std::mem::take(&mut self.empty) {
                self.buffer.push(b',');
            }
            self.buffer.extend_from_slice(members);
        }
        self
    }

    #[inline(always)]
    fn sequence<T>(
        &mut self,
        key: &'static str,
        items: impl IntoIterator<Item = T>,
        write: impl FnMut(T, &mut Vec<u8>),
    ) -> &mut Self {
        self.key(key);
        write_separated(self.buffer, *b"[]", items, write);
        self
    }
}

#[inline(always)]
pub(super) fn write_separated<T>(
    buffer: &mut Vec<u8>,
    [open, close]: [u8; 2],
    items: impl IntoIterator<Item = T>,
    mut write: impl FnMut(T, &mut Vec<u8>),
) {
    buffer.push(open);
    for (index, item) in items.into_iter().enumerate() {
        if index > 0 {
            buffer.push(b',');
        }
        write(item, buffer);
    }
    buffer.push(close);
}

macro_rules! integer_values {
    ($($type:ty),*) => {$(
        impl Value for $type {
            fn write(&self, buffer: &mut Vec<u8>) {
                match u8::try_from(*self) {
                    Ok(digit @ 0..10) => buffer.push(b'0' + digit),
                    _ => buffer.extend_from_slice(itoa::Buffer::new().format(*self).as_bytes()),
                }
            }

            fn is_zero(&self) -> bool {
                *self == 0
            }
        }
    )*};
}
integer_values!(u8, u16, u32, u64, usize, i32, i64);

impl Value for f64 {
    fn write(&self, buffer: &mut Vec<u8>) {
        buffer.extend_from_slice(serde_json::Value::from(*self).to_string().as_bytes());
    }

    fn is_zero(&self) -> bool {
        *self == 0.0
    }
}

impl Value for bool {
    fn write(&self, buffer: &mut Vec<u8>) {
        buffer.extend_from_slice(if *self { b"true" } else { b"false" });
    }

    fn is_zero(&self) -> bool {
        !*self
    }
}

impl Value for Word<'_> {
    #[inline]
    fn write(&self, buffer: &mut Vec<u8>) {
        buffer.push(b'"');
        buffer.extend_from_slice(self.0.as_bytes());
        buffer.push(b'"');
    }

    fn is_zero(&self) -> bool {
        self.0.is_empty()
    }
}

/// Bytes are text. A byte that is not UTF-8 becomes the four characters `\xNN`.
impl Value for [u8] {
    fn write(&self, buffer: &mut Vec<u8>) {
        buffer.push(b'"');
        if self.iter().all(|&byte| IS_PLAIN[usize::from(byte)]) {
            buffer.extend_from_slice(self);
        } else {
            write_escaped(self, buffer);
        }
        buffer.push(b'"');
    }

    fn is_zero(&self) -> bool {
        self.is_empty()
    }
}

static IS_PLAIN: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte = b' ';
    while byte < 0x7f {
        table[byte as usize] = byte != b'"' && byte != b'\\';
        byte += 1;
    }
    table
};

#[cold]
fn write_escaped(bytes: &[u8], buffer: &mut Vec<u8>) {
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            match character {
                '"' | '\\' => buffer.extend_from_slice(&[b'\\', character as u8]),
                '\n' => buffer.extend_from_slice(b"\\n"),
                // Also the controls that JSON would allow: this output is printed on terminals.
                _ if character.is_control() => buffer.extend(format!("\\u{:04x}", u32::from(character)).bytes()),
                _ => buffer.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes()),
            }
        }
        for byte in chunk.invalid() {
            buffer.extend(format!("\\\\x{byte:02x}").bytes());
        }
    }
}

macro_rules! text_values {
    ($($type:ty),*) => {$(
        impl Value for $type {
            fn write(&self, buffer: &mut Vec<u8>) {
                AsRef::<[u8]>::as_ref(self).write(buffer);
            }

            fn is_zero(&self) -> bool {
                self.is_empty()
            }
        }
    )*};
}
text_values!(str, String, Vec<u8>);

impl Value for std::net::IpAddr {
    fn write(&self, buffer: &mut Vec<u8>) {
        let Self::V4(address) = self else { return Word(&self.to_string()).write(buffer) };
        for (before, octet) in [b'"', b'.', b'.', b'.'].into_iter().zip(address.octets()) {
            buffer.push(before);
            octet.write(buffer);
        }
        buffer.push(b'"');
    }

    fn is_zero(&self) -> bool {
        false
    }
}

impl Value for std::collections::BTreeMap<String, String> {
    fn write(&self, buffer: &mut Vec<u8>) {
        write_separated(buffer, *b"{}", self, |(key, value), buffer| {
            key.write(buffer);
            buffer.push(b':');
            value.write(buffer);
        });
    }

    fn is_zero(&self) -> bool {
        self.is_empty()
    }
}

impl<V: Value + ?Sized> Value for &V {
    #[inline(always)]
    fn write(&self, buffer: &mut Vec<u8>) {
        (**self).write(buffer);
    }

    #[inline(always)]
    fn is_zero(&self) -> bool {
        (**self).is_zero()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn written(fill: impl FnOnce(&mut Object<'_>)) -> String {
        let mut buffer = Vec::new();
        Object::write(&mut buffer, fill);
        String::from_utf8(buffer).unwrap()
    }

    #[test]
    fn zero_is_left_out_only_on_request() {
        let text = written(|object| {
            object.put_some("a", 0).put("b", 0).put_some("c", "").list("d", [Word("x"), Word("y")]).put("e", -12);
        });
        assert_eq!(text, r#"{"b":0,"d":["x","y"],"e":-12}"#);
    }

    #[test]
    fn bytes_that_are_not_text_are_spelled_out() {
        let text = written(|object| {
            object.put("a", &b"\"\n\xff\x1b\xc2\x9b"[..]);
        });
        assert_eq!(text, r#"{"a":"\"\n\\xff\u001b\u009b"}"#);
    }

    proptest! {
        #![proptest_config(crate::seeded_cases())]
        #[test]
        fn any_bytes_give_valid_json_without_controls(bytes: Vec<u8>) {
            let text = written(|object| { object.put("a", &bytes); });
            prop_assert!(serde_json::from_str::<serde_json::Value>(&text).is_ok());
            prop_assert!(!text.contains(char::is_control));
        }

        #[test]
        fn an_address_is_written_as_it_is_displayed(address: std::net::IpAddr) {
            prop_assert_eq!(written(|object| { object.put("a", address); }), format!(r#"{{"a":"{address}"}}"#));
        }

        #[test]
        fn any_text_comes_back_unchanged(characters: Vec<char>) {
            let value: String = characters.into_iter().collect();
            let parsed: serde_json::Value = serde_json::from_str(&written(|object| { object.put("a", &value); })).unwrap();
            prop_assert_eq!(parsed["a"].as_str(), Some(value.as_str()));
        }
    }
}
