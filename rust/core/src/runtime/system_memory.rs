//! Reads how many more bytes this process may allocate. Only Linux reports that; on other systems
//! every function here finds no limit.

use std::path::Path;

const CGROUP_ROOT: &str = "/sys/fs/cgroup";

/// Returns the bytes available under the resource limits, the cgroup limits and the machine's
/// physical memory, without swap space.
pub fn read_available_memory() -> usize {
    read_remaining_rlimit_bytes().min(read_remaining_physical_bytes())
}

/// Returns the bytes available under the resource limits and in physical memory plus free swap
/// space. A larger allocation fails, or causes the process to be killed.
pub fn read_available_memory_with_swap() -> usize {
    let free_swap = read_kibibytes("/proc/meminfo", "SwapFree:").unwrap_or(0);
    read_remaining_rlimit_bytes().min(read_remaining_physical_bytes().saturating_add(free_swap))
}

/// Whether `ulimit -d` or `ulimit -v` is set. Only then can a small allocation fail.
pub fn has_resource_limit() -> bool {
    read_resource_limits() != [None; 2]
}

/// Returns the bytes that the process can still allocate under the tighter of `ulimit -d` and
/// `ulimit -v`.
pub fn read_remaining_rlimit_bytes() -> usize {
    let [data, address_space] = read_resource_limits();
    subtract_usage(data, "VmData:").min(subtract_usage(address_space, "VmSize:"))
}

/// Returns the bytes that remain under `ulimit -v`, which also counts mapped files.
pub fn read_remaining_address_space() -> usize {
    let [_, address_space] = read_resource_limits();
    subtract_usage(address_space, "VmSize:")
}

/// The limits on the data segment and on the address space, in bytes.
fn read_resource_limits() -> [Option<u64>; 2] {
    cfg_select! {
        target_os = "linux" => {
            use rustix::process::{Resource, getrlimit};
            [Resource::Data, Resource::As].map(|resource| getrlimit(resource).current)
        }
        _ => [None; 2],
    }
}

/// Returns the bytes left under `limit`, given the usage in the `usage_field` of
/// `/proc/self/status`, or `usize::MAX` without a limit.
fn subtract_usage(limit: Option<u64>, usage_field: &str) -> usize {
    let subtract = |limit: u64| {
        Some((limit as usize).saturating_sub(read_kibibytes("/proc/self/status", usage_field)?))
    };
    limit.and_then(subtract).unwrap_or(usize::MAX)
}

/// Returns the bytes of physical memory available on the machine and within the cgroup limits.
fn read_remaining_physical_bytes() -> usize {
    let memberships = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let machine_bytes = read_kibibytes("/proc/meminfo", "MemAvailable:");
    machine_bytes
        .into_iter()
        .chain(read_remaining_cgroup_bytes(&memberships, CGROUP_ROOT))
        .min()
        .unwrap_or(usize::MAX)
}

/// Returns the minimum of limit minus usage over the cgroups in `memberships` (the text of
/// `/proc/self/cgroup`) and their ancestors under `root`, whose limits also apply. The page cache
/// can be evicted, so it does not count as usage.
fn read_remaining_cgroup_bytes(memberships: &str, root: impl AsRef<Path>) -> Option<usize> {
    let read_hierarchy = |line: &str| {
        let (_hierarchy_id, membership) = line.split_once(':')?;
        let (controller, group) = membership.split_once(":/")?;
        let (limit_file, usage_fields) = match controller {
            "" => ("memory.max", ["anon ", "shmem "]),
            "memory" => ("memory.limit_in_bytes", ["total_rss ", "total_shmem "]),
            _ => return None,
        };
        let read_group = |group: &Path| {
            let directory = root.as_ref().join(controller).join(group);
            let limit = read_field(directory.join(limit_file), "")?;
            let usage = usage_fields
                .iter()
                .filter_map(|name| read_field(directory.join("memory.stat"), name));
            Some(limit.saturating_sub(usage.sum()))
        };
        Path::new(group).ancestors().filter_map(read_group).min()
    };
    memberships.lines().filter_map(read_hierarchy).min()
}

/// Reads the field `name`, which the file at `path` states in KiB, and returns it in bytes.
fn read_kibibytes(path: &str, name: &str) -> Option<usize> {
    read_field(path, name).map(|kibibytes| kibibytes.saturating_mul(1024))
}

/// Reads the number after `name` from the first line of the file at `path` that starts with `name`.
fn read_field(path: impl AsRef<Path>, name: &str) -> Option<usize> {
    let text = std::fs::read_to_string(path).ok()?;
    text.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace().next()?.parse().ok()
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn tightest_ancestor_cgroup_sets_the_remaining_bytes() {
        let root = tempfile::tempdir().unwrap();
        for (path, text) in [
            ("jobs/memory.max", "1000\n"),
            ("jobs/memory.stat", "anon 300\nfile 650\nshmem 50\nanon_thp 7\n"),
            ("jobs/ours/memory.max", "max\n"),
            ("memory/memory.limit_in_bytes", "500\n"),
            ("memory/memory.stat", "rss 1\ntotal_rss 100\ntotal_rss_huge 9\n"),
        ] {
            let path = root.path().join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        assert_eq!(read_remaining_cgroup_bytes("0::/jobs/ours\n", &root), Some(650));
        // A container sees its own cgroup at the root, whatever its path in `memberships`.
        assert_eq!(
            read_remaining_cgroup_bytes("5:cpu:/jobs\n4:memory:/docker/1f\n0::/\n", &root),
            Some(400)
        );
        assert_eq!(read_remaining_cgroup_bytes("0::/others\n", &root), None);
    }
}
