//! A profile in pprof's format: the part of `profile.proto` that named stacks need, gzipped.

use std::collections::HashMap;
use std::io::Write as _;

use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;

use super::{Folded, Unit, unnamed_frame};

#[derive(Message)]
struct Profile {
    #[prost(message, repeated, tag = "1")]
    sample_type: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    sample: Vec<Sample>,
    #[prost(message, repeated, tag = "3")]
    mapping: Vec<Mapping>,
    #[prost(message, repeated, tag = "4")]
    location: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    function: Vec<Function>,
    /// Other messages hold indexes into it. The first is empty.
    #[prost(string, repeated, tag = "6")]
    string_table: Vec<String>,
}

#[derive(Message)]
struct ValueType {
    #[prost(uint64, tag = "1")]
    kind: u64,
    #[prost(uint64, tag = "2")]
    unit: u64,
}

#[derive(Message)]
struct Sample {
    /// Innermost first.
    #[prost(uint64, repeated, tag = "1")]
    location_id: Vec<u64>,
    #[prost(int64, repeated, tag = "2")]
    value: Vec<i64>,
}

/// One that spans all addresses tells pprof that they are the file's own.
#[derive(Message)]
struct Mapping {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "3")]
    memory_limit: u64,
    #[prost(uint64, tag = "5")]
    filename: u64,
    #[prost(uint64, tag = "6")]
    build_id: u64,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    mapping_id: u64,
    #[prost(uint64, tag = "3")]
    address: u64,
    #[prost(message, repeated, tag = "4")]
    line: Vec<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = "1")]
    function_id: u64,
}

#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    name: u64,
}

impl Profile {
    fn add_text(&mut self, text: &str) -> u64 {
        self.string_table.push(text.into());
        self.string_table.len() as u64 - 1
    }

    /// A frame's location, function and name all get the same number.
    fn add_frame(&mut self, name: &str, mapping_id: u64, address: u64) -> u64 {
        let id: u64 = self.add_text(name);
        self.function.push(Function { id, name: id });
        self.location.push(Location { id, mapping_id, address, line: vec![Line { function_id: id }] });
        id
    }

    fn add_file(&mut self, (name, build_id): (&str, &str)) -> u64 {
        let (filename, build_id, id) = (self.add_text(name), self.add_text(build_id), self.mapping.len() as u64 + 1);
        self.mapping.push(Mapping { id, memory_limit: u64::MAX, filename, build_id });
        id
    }
}

impl Folded {
    /// A gzipped `profile.proto`.
    pub fn to_pprof(&self) -> anyhow::Result<Vec<u8>> {
        let [kind, unit]: [&str; 2] = match self.unit {
            Unit::Samples => ["samples", "count"],
            Unit::Microseconds => ["delay", "microseconds"],
            Unit::Bytes => ["inuse_space", "bytes"],
        };
        let mut profile = Profile {
            sample_type: vec![ValueType { kind: 1, unit: 2 }],
            string_table: ["", kind, unit].map(String::from).into(),
            ..Profile::default()
        };
        let mut frames: HashMap<(&str, u64), u64> = HashMap::new();
        let mut files: HashMap<(&str, &str), u64> = HashMap::new();
        for (head, &count) in &self.counts {
            let build_ids = || self.build_ids.get(head).into_iter().flatten().filter_map(|id| id.rsplit_once(':'));
            let location = |name| {
                let (file, address): (&str, u64) = unnamed_frame(name).unwrap_or_default();
                let file = build_ids().find(|(own, _)| *own == file);
                let mapping: u64 = file.map_or(0, |file| *files.entry(file).or_insert_with(|| profile.add_file(file)));
                *frames.entry((name, mapping)).or_insert_with(|| profile.add_frame(name, mapping, address))
            };
            let location_id: Vec<u64> = head.rsplit(';').map(location).collect();
            profile.sample.push(Sample { location_id, value: vec![i64::try_from(count).unwrap_or(i64::MAX)] });
        }
        let mut file = GzEncoder::new(Vec::new(), Compression::default());
        file.write_all(&profile.encode_to_vec())?;
        Ok(file.finish()?)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read as _;

    use super::*;

    fn profile_of(document: &str) -> Profile {
        let mut bytes = Vec::new();
        let file = Folded::parse(document).unwrap().to_pprof().unwrap();
        flate2::read::GzDecoder::new(&file[..]).read_to_end(&mut bytes).unwrap();
        Profile::decode(&bytes[..]).unwrap()
    }

    #[test]
    fn a_frame_without_a_name_has_its_files_build_id_and_its_address() {
        let profile = profile_of(r#"[{"userStack":["[a:b+0x1f]","main"],"buildIds":["a:b:c0de"],"count":1}]"#);
        let ([file], unnamed) = (&profile.mapping[..], &profile.location[0]) else { panic!("{profile:?}") };
        assert_eq!([file.filename, file.build_id].map(|text| &profile.string_table[text as usize]), ["a:b", "c0de"]);
        assert_eq!((unnamed.mapping_id, unnamed.address, profile.location[1].mapping_id), (file.id, 0x1f, 0));
    }

    #[test]
    fn samples_lead_to_their_functions_innermost_first() {
        let profile = profile_of("app;a 2\napp;b 5");
        let name = |id: &u64| {
            let location = profile.location.iter().find(|location| location.id == *id).unwrap();
            let function = profile.function.iter().find(|function| function.id == location.line[0].function_id);
            profile.string_table[function.unwrap().name as usize].as_str()
        };
        let stack = |sample: &Sample| (sample.location_id.iter().map(name).collect::<Vec<_>>(), sample.value[0]);
        assert_eq!(
            profile.sample.iter().map(stack).collect::<Vec<_>>(),
            [(vec!["a", "app"], 2), (vec!["b", "app"], 5)]
        );
        assert_eq!(profile.function.len(), 3);
    }
}
