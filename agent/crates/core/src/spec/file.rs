//! Where a Trace in File mode may write.

use std::path::{Component, Path, PathBuf};

use crate::text::quoted;

/// Leaves room for the rotation suffix within the 255 bytes of a file name.
const NAME_BYTES: usize = 253;

/// Where a Trace's file goes: `<root>/<namespace>/<spec.output or the Trace's name>`.
pub fn file_path(root: &Path, namespace: &str, name: &str, spec_output: Option<&str>) -> Result<PathBuf, String> {
    let folder = root.join(namespace);
    let given = spec_output.map(str::trim).filter(|output| !output.is_empty()).unwrap_or(name);
    let refuse = |why: &str| Err(format!("spec.output {} {why}", quoted(given)));
    // The full path of a file in the folder is as good as its name.
    let relative = Path::new(given).strip_prefix(&folder).unwrap_or(Path::new(given));
    let mut path = folder.clone();
    for component in relative.components() {
        match component {
            Component::CurDir => {}
            Component::Normal(part) if part.len() > NAME_BYTES => return refuse("has a part longer than 253 bytes"),
            Component::Normal(part) => path.push(part),
            _ => return refuse(&format!("would leave the Trace's folder, {}: give a file name", folder.display())),
        }
    }
    if path == folder || given.ends_with('/') || given.contains(char::is_control) {
        return refuse("is not a file name");
    }
    Ok(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn path_for(output: &str) -> Result<PathBuf, String> {
        file_path(Path::new("/logs"), "shop", "web", Some(output))
    }

    #[test]
    fn names_inside_the_folder_are_taken() {
        for (output, path) in [("", "web"), (" a.jsonl ", "a.jsonl"), ("./day/a", "day/a"), ("/logs/shop/a", "a")] {
            assert_eq!(path_for(output).unwrap(), Path::new("/logs/shop").join(path));
        }
    }

    #[test]
    fn names_that_leave_the_folder_are_refused() {
        for output in ["../other/a", "a/../../b", "/etc/passwd", "/logs/shop/../a", "/logs/shop2/a"] {
            assert!(path_for(output).unwrap_err().contains("would leave the Trace's folder"), "{output}");
        }
        for output in [".", "a/", "a\nb", "/logs/shop"] {
            assert!(path_for(output).unwrap_err().contains("is not a file name"), "{output}");
        }
    }
}
