//! The modules of the core import only from earlier layers, and form no cycle.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

const LAYERS: [&str; 18] = [
    "error",
    "runtime",
    "numeric",
    "data",
    "exact",
    "kernel",
    "kdtree",
    "tiles",
    "assign",
    "seed",
    "inference",
    "metrics",
    "algorithms",
    "variants",
    "balanced",
    "optimal",
    "codebook",
    "distributed",
];

/// The source text of each module under `directory`, by its path from the crate root.
fn read_modules(directory: &Path, prefix: &str, modules: &mut BTreeMap<String, String>) {
    for entry in fs::read_dir(directory).unwrap() {
        let path = entry.unwrap().path();
        let name = format!("{prefix}{}", path.file_stem().unwrap().display());
        if path.is_dir() {
            read_modules(&path, &format!("{name}::"), modules);
        } else if name != "lib" {
            modules.insert(name, fs::read_to_string(path).unwrap());
        }
    }
}

/// For each module, the other modules that it names outside its unit tests.
fn read_import_graph() -> BTreeMap<String, BTreeSet<String>> {
    let mut modules = BTreeMap::new();
    read_modules(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), "", &mut modules);
    let mut graph = BTreeMap::new();
    for (name, text) in &modules {
        let code = text.split("mod tests {").next().unwrap();
        assert!(!code.contains("super::"), "{name} must import by `crate::` paths");
        let mut imports = BTreeSet::new();
        for path in code.split("crate::").skip(1) {
            let is_target = |module: &&String| {
                path.strip_prefix(*module).is_some_and(|rest| rest.starts_with([':', ';']))
            };
            let target = modules.keys().find(is_target);
            let target =
                target.unwrap_or_else(|| panic!("{name} must import from the defining file"));
            imports.extend((target != name).then(|| target.clone()));
        }
        graph.insert(name.clone(), imports);
    }
    graph
}

fn find_layer(module: &str) -> usize {
    let position = LAYERS.iter().position(|&layer| module.split("::").next() == Some(layer));
    position.unwrap_or_else(|| panic!("{module} is in no layer"))
}

#[test]
fn modules_import_only_from_earlier_layers() {
    let graph = read_import_graph();
    assert!(graph["algorithms::lloyd"].contains("exact::sums"));
    for (module, imports) in &graph {
        for import in imports {
            assert!(find_layer(import) <= find_layer(module), "{module} imports {import}");
        }
    }
}

#[test]
fn imports_form_no_cycle() {
    let mut graph = read_import_graph();
    // Modules on a cycle, and those that depend on one, never run out of unresolved imports.
    while let Some(leaf) =
        graph.iter().find(|(_, imports)| imports.is_empty()).map(|(name, _)| name.clone())
    {
        graph.remove(&leaf);
        graph.values_mut().for_each(|imports| _ = imports.remove(&leaf));
    }
    assert!(graph.is_empty(), "these imports contain a cycle: {graph:#?}");
}
