//! The folders of `src/` form layers: no two use each other, however indirectly.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::read_to_string;
use std::path::Path;

/// Each folder, with the others that it uses.
type Uses = BTreeMap<String, BTreeSet<String>>;

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// The paths that a `use` has at the start of `text`: one, or several between braces.
fn paths(text: &str) -> Vec<&str> {
    let Some(list) = text.strip_prefix('{') else { return text.split(';').take(1).collect() };
    let mut depth = 0;
    let ends_path = |c: char| {
        depth += i32::from(c == '{') - i32::from(c == '}');
        c == ',' && depth == 0
    };
    list.split(';').next().unwrap().split(ends_path).collect()
}

/// The source without its comments and its tests.
fn code(path: &Path) -> String {
    let text = read_to_string(path).unwrap();
    let lines = text.lines().take_while(|line| *line != "mod tests {");
    lines.filter(|line| !line.trim_start().starts_with("//")).collect()
}

fn uses() -> Uses {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    // A name that the root exports stands for the folder that it comes from.
    let (root, mut homes) = (code(&source.join("lib.rs")), BTreeMap::new());
    for path in root.split("pub use ").skip(1).flat_map(paths) {
        let home = words(path).next().unwrap_or_default();
        homes.extend(
            words(path).filter(|name| !source.join(name).is_dir()).map(|name| (name, home)),
        );
    }
    let mut uses = Uses::new();
    for file in walkdir::WalkDir::new(&source).min_depth(2).into_iter().map(Result::unwrap) {
        if !file.file_type().is_file() || file.file_name() == "tests.rs" {
            continue;
        }
        let relative = file.path().strip_prefix(&source).unwrap();
        let folder = relative.iter().next().unwrap().to_str().unwrap();
        for path in code(file.path()).split("crate::").skip(1).flat_map(paths) {
            let name = words(path).next().unwrap_or(folder);
            let used = homes.get(name).copied().unwrap_or(name);
            if used != folder && source.join(used).is_dir() {
                uses.entry(folder.into()).or_default().insert(used.into());
            }
        }
    }
    uses
}

/// What is left after taking away, again and again, the folders that use none of the rest.
fn cycles(mut uses: Uses) -> Uses {
    while let Some(lowest) = uses
        .keys()
        .find(|folder| uses[*folder].iter().all(|used| !uses.contains_key(used)))
        .cloned()
    {
        uses.remove(&lowest);
    }
    uses
}

#[test]
fn no_folders_use_each_other() {
    let mut uses = uses();
    assert_eq!(cycles(uses.clone()), Uses::new());
    // The scan does find uses, and a cycle among them would show.
    assert!(uses["driver"].contains("plan") && uses["codec"].contains("threads"));
    uses.get_mut("codec").unwrap().insert("driver".into());
    assert!(cycles(uses).contains_key("plan"));
}
