//! How much of the host's memory this process may use, and giving back what it has freed.

use std::path::Path;
use std::sync::LazyLock;

/// The size of the host's memory, or the limit of this process's control group if that is less.
pub fn host_bytes() -> u64 {
    static BYTES: LazyLock<u64> = LazyLock::new(|| {
        let limit = cgroup_limit(|path| std::fs::read_to_string(path).ok());
        physical_bytes().min(limit.unwrap_or(u64::MAX))
    });
    *BYTES
}

#[allow(unsafe_code)]
fn physical_bytes() -> u64 {
    #[cfg(unix)]
    // SAFETY: `sysconf` only reads a setting.
    let settings = [libc::_SC_PHYS_PAGES, libc::_SC_PAGESIZE].map(|name| unsafe { libc::sysconf(name) });
    #[cfg(not(unix))]
    let settings = [-1i64; 2];
    match settings.map(u64::try_from) {
        [Ok(pages), Ok(page_size)] => pages * page_size,
        _ => 8 << 30,
    }
}

/// The least memory limit of this process's control group and those above it, in either version. See cgroups(7).
///
/// A container may see its own group at the root of the mount, under a path that does not exist there. Going up
/// from that path finds it all the same.
fn cgroup_limit(read: impl Fn(&Path) -> Option<String>) -> Option<u64> {
    let mut limits = Vec::new();
    for line in read(Path::new("/proc/self/cgroup"))?.lines() {
        let [_, controllers, group] = line.splitn(3, ':').collect::<Vec<_>>()[..] else { continue };
        let (mount, files) = match controllers {
            "" => ("/sys/fs/cgroup", &["memory.max", "memory.high"][..]),
            _ if controllers.split(',').any(|name| name == "memory") => {
                ("/sys/fs/cgroup/memory", &["memory.limit_in_bytes"][..])
            }
            _ => continue,
        };
        for group in Path::new(group.trim_start_matches('/')).ancestors() {
            let texts = files.iter().filter_map(|file| read(&Path::new(mount).join(group).join(file)));
            // A group with no limit says `max`.
            limits.extend(texts.filter_map(|text| text.trim().parse::<u64>().ok()));
        }
    }
    limits.into_iter().min()
}

/// Returns freed memory to the system. glibc keeps blocks of up to 32 MiB, such as those that transfers are
/// staged in, for as long as anything above them in their heap is in use. Other allocators do this unasked.
#[allow(unsafe_code)]
pub fn release_freed_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: any thread may call it at any time, and it touches only memory that is free.
    unsafe {
        libc::malloc_trim(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limit(membership: &str, files: &[(&str, &str)]) -> Option<u64> {
        cgroup_limit(|path| {
            let Ok(name) = path.strip_prefix("/sys/fs/cgroup") else { return Some(membership.into()) };
            files.iter().find(|(file, _)| name == Path::new(file)).map(|(_, text)| format!("{text}\n"))
        })
    }

    #[test]
    fn the_least_limit_of_a_group_and_those_above_it_counts() {
        let files = [("a/b/memory.max", "max"), ("a/memory.max", "500"), ("c/memory.max", "7")];
        assert_eq!(limit("0::/a/b\n", &files), Some(500));
        assert_eq!(limit("0::/a\n", &[("a/memory.max", "500"), ("a/memory.high", "400")]), Some(400));
        assert_eq!(limit("0::/\n", &[("memory.max", "300")]), Some(300));
        assert_eq!(limit("0::/\n", &[("memory.max", "max")]), None);
    }

    #[test]
    fn the_first_version_is_read_too_even_from_inside_a_container() {
        let membership = "5:cpu,cpuacct:/other\n4:memory:/docker/abc\n0::/\n";
        assert_eq!(limit(membership, &[("memory/memory.limit_in_bytes", "200")]), Some(200));
        let files =
            [("memory/docker/abc/memory.limit_in_bytes", "100"), ("memory/other/memory.limit_in_bytes", "1")];
        assert_eq!(limit(membership, &files), Some(100));
    }
}
