//! Every limit, under the one name that flags, the configuration file and errors give it.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;

use super::values;

/// The limits that the operator can also set for each tenant.
#[derive(Clone, Debug)]
pub struct Quota {
    pub gpu_memory: u64,
    pub guest_memory: u64,
    pub kernel_timeout: Duration,
    pub request_timeout: Duration,
    pub tenant_requests: usize,
    pub body_size: u64,
    pub disk: u64,
    pub functions: usize,
    /// Of each function, the current one included.
    pub versions: usize,
    pub keys: usize,
    pub log_size: u64,
}

#[derive(Clone, Debug)]
pub struct Limits {
    pub tenant: Quota,
    /// Its program, devices and directories are filled in when the server starts.
    pub cells: warpbox_cell::Options,
    pub connections: usize,
    pub queued_requests: usize,
    pub queue_timeout: Duration,
    pub header_size: u64,
    pub header_timeout: Duration,
    /// How long a client may leave a body unsent or unread.
    pub stall_timeout: Duration,
    pub shutdown_grace: Duration,
    /// How long an upload is kept if no deployment uses it.
    pub upload_time: Duration,
    /// How long a change waits for NATS.
    pub cluster_timeout: Duration,
    pub node_silence: Duration,
    /// How long a node that is stopping still takes calls in.
    pub drain_time: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        let warpbox_cell::Tenant { gpu_memory, guest_memory, kernel_timeout, request_timeout, .. } =
            warpbox_cell::Tenant::named("");
        Self {
            tenant: Quota {
                gpu_memory,
                guest_memory,
                kernel_timeout,
                request_timeout,
                tenant_requests: 64,
                body_size: 256 << 20,
                disk: 16 << 30,
                functions: 100,
                versions: 10,
                keys: 100,
                log_size: 256 << 10,
            },
            cells: warpbox_cell::Options::new(PathBuf::new(), PathBuf::new()),
            connections: 4096,
            queued_requests: 1024,
            queue_timeout: Duration::from_secs(30),
            header_size: 64 << 10,
            header_timeout: Duration::from_secs(10),
            stall_timeout: Duration::from_secs(30),
            shutdown_grace: Duration::from_secs(30),
            upload_time: Duration::from_secs(3600),
            cluster_timeout: Duration::from_secs(30),
            node_silence: Duration::from_secs(10),
            drain_time: Duration::from_secs(5),
        }
    }
}

/// A field, and what it takes.
enum Slot<'a> {
    Size(&'a mut u64),
    SizeWithin(&'a mut u64, RangeInclusive<u64>),
    SmallSize(&'a mut u32, RangeInclusive<u64>),
    Time(&'a mut Duration),
    /// With the least that makes sense.
    Count(&'a mut usize, usize),
}

type Slots<'a> = Vec<(&'static str, Slot<'a>)>;

impl Quota {
    fn slots(&mut self) -> Slots<'_> {
        vec![
            ("gpu-memory", Slot::Size(&mut self.gpu_memory)),
            ("guest-memory", Slot::Size(&mut self.guest_memory)),
            ("kernel-timeout", Slot::Time(&mut self.kernel_timeout)),
            ("request-timeout", Slot::Time(&mut self.request_timeout)),
            ("tenant-requests", Slot::Count(&mut self.tenant_requests, 1)),
            ("body-size", Slot::Size(&mut self.body_size)),
            ("disk", Slot::Size(&mut self.disk)),
            ("functions", Slot::Count(&mut self.functions, 0)),
            // Requests that began just before a deployment still need the version that it replaced.
            ("versions", Slot::Count(&mut self.versions, 2)),
            ("keys", Slot::Count(&mut self.keys, 1)),
            ("log-size", Slot::Size(&mut self.log_size)),
        ]
    }

    pub fn set(&mut self, name: &str, value: &str) -> Result<(), String> {
        set(self.slots(), "limit of a tenant", name, value)
    }
}

impl Limits {
    fn slots(&mut self) -> Slots<'_> {
        let cell = &mut self.cells.limits;
        let mut slots = self.tenant.slots();
        slots.extend([
            ("connections", Slot::Count(&mut self.connections, 1)),
            ("cell-requests", Slot::Count(&mut cell.cell_requests, 1)),
            ("queued-requests", Slot::Count(&mut self.queued_requests, 0)),
            ("queue-timeout", Slot::Time(&mut self.queue_timeout)),
            ("header-size", Slot::SizeWithin(&mut self.header_size, 1 << 10..=1 << 20)),
            ("header-timeout", Slot::Time(&mut self.header_timeout)),
            ("stall-timeout", Slot::Time(&mut self.stall_timeout)),
            ("shutdown-grace", Slot::Time(&mut self.shutdown_grace)),
            ("upload-time", Slot::Time(&mut self.upload_time)),
            ("cluster-timeout", Slot::Time(&mut self.cluster_timeout)),
            ("node-silence", Slot::Time(&mut self.node_silence)),
            ("drain-time", Slot::Time(&mut self.drain_time)),
            ("request-output", Slot::Size(&mut cell.request_output)),
            ("idle-time", Slot::Time(&mut cell.idle_time)),
            ("spares", Slot::Count(&mut self.cells.spares, 0)),
            ("dedicated-cells", Slot::Count(&mut self.cells.dedicated_cells, 0)),
            ("suspect-stay", Slot::Time(&mut self.cells.suspect_stay)),
            ("cell-silence", Slot::Time(&mut self.cells.cell_silence)),
            ("queued-operations", Slot::Count(&mut cell.queued_operations, 1)),
            ("queued-bytes", Slot::Size(&mut cell.queued_bytes)),
            ("handles", Slot::Count(&mut cell.handles, 1)),
            ("modules", Slot::Count(&mut cell.modules, 1)),
            ("pinned-memory", Slot::Size(&mut cell.pinned_memory)),
            ("evicted-memory", Slot::Size(&mut cell.evicted_memory)),
            ("component-size", Slot::Size(&mut cell.component_size)),
            ("cuda-size", Slot::Size(&mut cell.cuda_size)),
            ("ptx-size", Slot::Size(&mut cell.ptx_size)),
            ("compile-time", Slot::Time(&mut cell.compile_time)),
            ("compile-memory", Slot::Size(&mut cell.compile_memory)),
            ("local-memory", Slot::SmallSize(&mut cell.local_memory, 0..=256 << 10)),
            ("cancel-grace", Slot::Time(&mut cell.cancel_grace)),
            ("link-silence", Slot::Time(&mut cell.link_silence)),
        ]);
        slots
    }

    pub fn set(&mut self, name: &str, value: &str) -> Result<(), String> {
        set(self.slots(), "limit", name, value)
    }

    pub fn names() -> Vec<&'static str> {
        Self::default().slots().into_iter().map(|(name, _)| name).collect()
    }

    /// Those that a tenant can have its own of.
    pub fn tenant_names() -> Vec<&'static str> {
        Self::default().tenant.slots().into_iter().map(|(name, _)| name).collect()
    }
}

fn set(mut slots: Slots<'_>, kind: &str, name: &str, value: &str) -> Result<(), String> {
    let Some(index) = slots.iter().position(|(known, _)| *known == name) else {
        let names: Vec<_> = slots.iter().map(|(name, _)| *name).collect();
        return Err(format!("there is no {kind} called {name:?}; expected one of: {}", names.join(", ")));
    };
    slots
        .swap_remove(index)
        .1
        .fill(value.trim())
        .map_err(|why| format!("`{name}` cannot be {value:?}: {why}"))
}

impl Slot<'_> {
    fn fill(self, text: &str) -> Result<(), String> {
        let within = |range: RangeInclusive<u64>| match values::size(text)? {
            size if range.contains(&size) => Ok(size),
            _ => Err(format!(
                "expected a size from {} to {}",
                ByteSize(*range.start()),
                ByteSize(*range.end())
            )),
        };
        match self {
            Self::Size(field) => *field = values::size(text)?,
            Self::SizeWithin(field, range) => *field = within(range)?,
            Self::SmallSize(field, range) => *field = within(range)?.try_into().unwrap_or(u32::MAX),
            Self::Time(field) => *field = values::time(text)?,
            Self::Count(field, least) => *field = values::count(text, least)?,
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_names_every_limit() {
        let manual = include_str!("../../../../docs/serving.md");
        let missing: Vec<_> =
            Limits::names().into_iter().filter(|name| !manual.contains(&format!("`{name}`"))).collect();
        assert_eq!(missing, [""; 0]);
    }

    #[test]
    fn each_name_sets_a_field_of_that_name() {
        for name in Limits::names() {
            let mut limits = Limits::default();
            let (_, shown) = [("7777", "7777,"), ("7777s", "7777s")]
                .into_iter()
                .find(|(value, _)| limits.set(name, value).is_ok())
                .unwrap();
            let field = format!(" {}: {shown}", name.replace('-', "_"));
            assert!(format!("{limits:#?}").contains(&field), "{name}");
        }
    }
}
