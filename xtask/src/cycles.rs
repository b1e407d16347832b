//! Checks that no two modules of a crate use each other, directly or through others.
//!
//! The modules compared are the children of each root below. Files within one of them may use each other freely,
//! and tests may use anything.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail};
use syn::visit::{self, Visit};
use syn::{ItemMod, ItemUse, UseTree};

use crate::paths::checkout;

/// A folder, and the path of its module within its crate.
const ROOTS: [(&str, &[&str]); 5] = [
    ("agent/crates/core/src", &[]),
    ("agent/crates/engine/src", &[]),
    ("agent/crates/client/src", &[]),
    ("agent/src", &[]),
    ("agent/src/manager", &["manager"]),
];

type ModulePath = Vec<String>;
/// For each module, the siblings that it uses.
type Graph = BTreeMap<String, BTreeSet<String>>;

pub fn check() -> Result<()> {
    for (folder, root) in ROOTS {
        let root: ModulePath = root.iter().map(|&name| name.into()).collect();
        let mut uses = Uses { module: root.clone(), root, graph: Graph::new() };
        uses.read_folder(&checkout().join(folder))?;
        if let Some(cycle) = find_cycle(&uses.graph) {
            bail!("in {folder}, modules use each other: {}", cycle.join(" -> "));
        }
    }
    Ok(())
}

fn find_cycle(graph: &Graph) -> Option<Vec<&str>> {
    fn walk<'a>(graph: &'a Graph, trail: &[&'a str], next: &'a str) -> Option<Vec<&'a str>> {
        let longer: Vec<&str> = [trail, &[next]].concat();
        match trail.iter().position(|&earlier| earlier == next) {
            Some(start) => Some(longer[start..].to_vec()),
            None => graph.get(next)?.iter().find_map(|used| walk(graph, &longer, used)),
        }
    }
    graph.keys().find_map(|first| walk(graph, &[], first))
}

struct Uses {
    root: ModulePath,
    /// The module that is being read.
    module: ModulePath,
    graph: Graph,
}

impl Uses {
    fn read_folder(&mut self, folder: &Path) -> Result<()> {
        for entry in fs::read_dir(folder)? {
            let path = entry?.path();
            let name: String = path.file_stem().unwrap_or_default().to_string_lossy().into();
            let depth: usize = self.module.len();
            if !matches!(name.as_str(), "lib" | "main" | "mod") {
                self.module.push(name);
            }
            if path.is_dir() {
                self.read_folder(&path)?;
            } else if path.extension().is_some_and(|extension| extension == "rs") {
                let file = syn::parse_file(&fs::read_to_string(&path)?);
                self.visit_file(&file.with_context(|| format!("reading {}", path.display()))?);
            }
            self.module.truncate(depth);
        }
        Ok(())
    }

    fn note(&mut self, path: &[String]) {
        let ups: usize = path.iter().take_while(|name| *name == "super").count();
        let used: ModulePath = match path.split_first() {
            Some((first, rest)) if first == "crate" => rest.to_vec(),
            _ if ups > 0 => [&self.module[..self.module.len().saturating_sub(ups)], &path[ups..]].concat(),
            _ => return,
        };
        let child = |path: &[String]| path.strip_prefix(&self.root[..])?.first().cloned();
        if let (Some(user), Some(used)) = (child(&self.module), child(&used))
            && user != used
            && !self.module.iter().any(|name| name == "tests")
        {
            self.graph.entry(user).or_default().insert(used);
        }
    }

    fn note_tree(&mut self, prefix: &[String], tree: &UseTree) {
        let with = |name: &syn::Ident| [prefix, &[name.to_string()]].concat();
        match tree {
            UseTree::Path(path) => self.note_tree(&with(&path.ident), &path.tree),
            UseTree::Name(name) => self.note(&with(&name.ident)),
            UseTree::Rename(rename) => self.note(&with(&rename.ident)),
            UseTree::Glob(_) => self.note(prefix),
            UseTree::Group(group) => group.items.iter().for_each(|tree| self.note_tree(prefix, tree)),
        }
    }
}

impl Visit<'_> for Uses {
    fn visit_item_mod(&mut self, module: &ItemMod) {
        self.module.push(module.ident.to_string());
        visit::visit_item_mod(self, module);
        self.module.pop();
    }

    fn visit_item_use(&mut self, item: &ItemUse) {
        self.note_tree(&[], &item.tree);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.note(&path.segments.iter().map(|segment| segment.ident.to_string()).collect::<ModulePath>());
        visit::visit_path(self, path);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cycle_in(source: &str) -> Option<String> {
        let mut uses = Uses { root: Vec::new(), module: Vec::new(), graph: Graph::new() };
        uses.visit_file(&syn::parse_file(source).unwrap());
        find_cycle(&uses.graph).map(|cycle| cycle.join(" "))
    }

    #[test]
    fn a_cycle_is_found_through_imports_and_paths_of_any_form() {
        let chain = "mod a { use crate::{b::B, c}; } mod b { mod inner { use super::super::c::*; use super::B; } }";
        assert_eq!(cycle_in(&format!("{chain} mod c {{ mod tests {{ use crate::a::A; }} }}")), None);
        assert_eq!(cycle_in(&format!("{chain} mod c {{ fn f() {{ crate::b::g() }} }}")).unwrap(), "b c b");
    }
}
