//! The BTF of a small kernel, for tests and fuzz targets. Its offsets are easy to tell apart.

use zerocopy::IntoBytes as _;

use super::{MAGIC, TypeId, kind};

#[derive(Default)]
struct Writer {
    types: Vec<u32>,
    strings: Vec<u8>,
    count: TypeId,
}

impl Writer {
    fn name(&mut self, name: &str) -> u32 {
        let at = self.strings.len() as u32;
        self.strings.extend(name.bytes().chain([0]));
        at
    }

    fn add(&mut self, name: &str, info: u32, size_or_type: u32, rest: &[u32]) -> TypeId {
        let name: u32 = self.name(name);
        self.types.extend([name, info, size_or_type].iter().chain(rest));
        self.count += 1;
        self.count
    }

    fn with_items(&mut self, name: &str, kind: u32, size_or_type: u32, items: &[(&str, &[u32])]) -> TypeId {
        let rest: Vec<u32> = items.iter().flat_map(|(name, words)| [&[self.name(name)], *words].concat()).collect();
        self.add(name, kind << 24 | items.len() as u32, size_or_type, &rest)
    }

    /// Each member has its type and its offset in bytes.
    fn structure(&mut self, name: &str, bytes: u32, members: &[(&str, TypeId, u32)]) -> TypeId {
        let words: Vec<[u32; 2]> = members.iter().map(|(_, id, offset)| [*id, offset * 8]).collect();
        let items: Vec<(&str, &[u32])> =
            members.iter().zip(&words).map(|(member, words)| (member.0, &words[..])).collect();
        self.with_items(name, kind::STRUCT, bytes, &items)
    }

    fn pointer(&mut self, to: TypeId) -> TypeId {
        self.add("", kind::POINTER << 24, to, &[])
    }

    fn function(&mut self, name: &str, result: TypeId, parameters: &[(&str, &[u32])]) -> TypeId {
        let prototype: TypeId = self.with_items("", kind::PROTOTYPE, result, parameters);
        self.add(name, kind::FUNCTION << 24, prototype, &[]);
        prototype
    }
}

pub fn kernel() -> Vec<u8> {
    let mut btf = Writer { strings: vec![0], ..Writer::default() };
    let [int, char, short, long] = [("int", 4, 1), ("char", 1, 1), ("unsigned short", 2, 0), ("unsigned long", 8, 0)]
        .map(|(name, bytes, is_signed)| btf.add(name, kind::INT << 24, bytes, &[is_signed << 24 | (bytes * 8)]));
    let (text, port) = (btf.pointer(char), btf.add("__be16", kind::TYPEDEF << 24, short, &[]));
    let tagged: TypeId = btf.add("user", kind::TYPE_TAG << 24, char, &[]);
    let (user_text, comm) = (btf.pointer(tagged), btf.add("", kind::ARRAY << 24, 0, &[char, int, 16]));
    let colour: TypeId = btf.with_items("colour", kind::ENUM, 4, &[("RED", &[1]), ("BLUE", &[2])]);
    let qstr: TypeId = btf.structure("qstr", 16, &[("len", int, 4), ("name", text, 8)]);
    let parent: TypeId = btf.pointer(btf.count + 2);
    let dentry: TypeId = btf.structure("dentry", 192, &[("d_parent", parent, 24), ("d_name", qstr, 32)]);
    let (dentry, uid) = (btf.pointer(dentry), btf.structure("kuid_t", 4, &[("val", int, 0)]));
    let path: TypeId = btf.structure("path", 16, &[("dentry", dentry, 8)]);
    let file: TypeId = btf.structure("file", 256, &[("f_path", path, 64), ("f_uid", uid, 80)]);
    let bits: TypeId = btf.with_items("", kind::STRUCT | 0x80, 4, &[("state", &[int, 3 << 24 | 13])]);
    let sock: TypeId = btf.structure("sock", 64, &[("port", port, 12), ("", bits, 16), ("kind", colour, 20)]);
    btf.structure("tcp_sock", 512, &[("srtt_us", int, 400)]);
    btf.structure("task_struct", 4096, &[("comm", comm, 3000), ("nvcsw", long, 2000)]);
    let names: [&str; 7] = ["di", "si", "dx", "r10", "r8", "r9", "regs"];
    btf.structure(
        "pt_regs",
        168,
        &Vec::from_iter(names.into_iter().zip(0..).map(|(name, at)| (name, long, at % 6 * 8))),
    );
    let word: (&str, &[u32]) = ("", &[long]);
    let words_before: usize = if cfg!(target_arch = "aarch64") { 7 } else { 5 };
    btf.function("takes_a_struct_last", int, &[&vec![word; words_before][..], &[("name", &[qstr])]].concat());
    btf.function("returns_a_struct", sock, &[("first", &[long])]);
    let [file, sock, any] = [file, sock, 0].map(|id| btf.pointer(id));

    btf.function("vfs_unlink", int, &[("dir", &[any]), ("dentry", &[dentry])]);
    btf.function("vfs_write", long, &[("file", &[file]), ("buf", &[user_text]), ("count", &[long])]);
    btf.function("do_open", int, &[("dfd", &[int]), ("filename", &[text])]);
    btf.function("tcp_rcv", 0, &[("sk", &[sock])]);
    for name in ["_raw_spin_lock", "do_exit", "__x64_sys_unlinkat", "__arm64_sys_unlinkat"] {
        btf.function(name, long, &[("first", &[any])]);
    }
    for name in ["queued", "sent"] {
        let prototype = btf.function(&format!("__traceiter_{name}"), int, &[("__data", &[any]), ("sk", &[sock])]);
        let pointer: TypeId = btf.pointer(prototype);
        btf.add(&format!("btf_trace_{name}"), kind::TYPEDEF << 24, pointer, &[]);
    }
    let type_bytes = btf.types.as_bytes().len() as u32;
    let sections: [u32; 5] = [24, 0, type_bytes, type_bytes, btf.strings.len() as u32];
    [&MAGIC.to_ne_bytes()[..], &[1, 0], sections.as_bytes(), btf.types.as_bytes(), &btf.strings].concat()
}
