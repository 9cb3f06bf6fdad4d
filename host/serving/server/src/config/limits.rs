//! A server's limits, each under the one name that flags, the configuration file and errors give it.
//!
//! A limit is a field, and a row in the table of its struct. Those that `run` and `lend` have too are in
//! [`RunLimits`], which has its own table.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use warpbox_cell::{Command, RunLimits};

use super::values;

/// The limits that the operator can also set for each tenant.
#[derive(Clone, Debug)]
pub struct Quota {
    /// Those that its cell enforces. The name and the settings in it are filled in for each tenant.
    pub in_cell: warpbox_cell::Tenant,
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
    /// How long a node that cannot follow its cluster still accepts keys.
    pub cut_off_time: Duration,
    /// How long a node that is stopping still takes calls in.
    pub drain_time: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            tenant: Quota {
                in_cell: warpbox_cell::Tenant::named(""),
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
            cut_off_time: Duration::from_secs(300),
            drain_time: Duration::from_secs(5),
        }
    }
}

/// A limit's field, and the values that it takes.
enum Field<'a> {
    Size(&'a mut u64),
    SizeWithin(&'a mut u64, RangeInclusive<u64>),
    Time(&'a mut Duration),
    /// With the least that makes sense.
    Count(&'a mut usize, usize),
}

/// Fields, each with its limit's name.
type Table<'a> = Vec<(&'static str, Field<'a>)>;

impl Quota {
    fn table(&mut self) -> Table<'_> {
        vec![
            ("gpu-memory", Field::Size(&mut self.in_cell.gpu_memory)),
            ("guest-memory", Field::Size(&mut self.in_cell.guest_memory)),
            ("code-memory", Field::Size(&mut self.in_cell.code_memory)),
            ("kernel-timeout", Field::Time(&mut self.in_cell.kernel_timeout)),
            ("request-timeout", Field::Time(&mut self.in_cell.request_timeout)),
            ("tenant-requests", Field::Count(&mut self.tenant_requests, 1)),
            ("body-size", Field::Size(&mut self.body_size)),
            ("disk", Field::Size(&mut self.disk)),
            ("functions", Field::Count(&mut self.functions, 0)),
            // Requests that began just before a deployment still need the version that it replaced.
            ("versions", Field::Count(&mut self.versions, 2)),
            ("keys", Field::Count(&mut self.keys, 1)),
            ("log-size", Field::Size(&mut self.log_size)),
        ]
    }

    pub fn set(&mut self, name: &str, value: &str) -> Result<(), String> {
        match find(self.table(), name) {
            Some(field) => field.set(value.trim()).map_err(|why| invalid(name, value, &why)),
            None => Err(unknown("limit of a tenant", name, &Limits::tenant_names())),
        }
    }
}

impl Limits {
    fn table(&mut self) -> Table<'_> {
        let cell = &mut self.cells.limits;
        let mut table = self.tenant.table();
        table.extend([
            ("connections", Field::Count(&mut self.connections, 1)),
            ("cell-requests", Field::Count(&mut cell.cell_requests, 1)),
            ("queued-requests", Field::Count(&mut self.queued_requests, 0)),
            ("queue-timeout", Field::Time(&mut self.queue_timeout)),
            ("header-size", Field::SizeWithin(&mut self.header_size, 1 << 10..=1 << 20)),
            ("header-timeout", Field::Time(&mut self.header_timeout)),
            ("stall-timeout", Field::Time(&mut self.stall_timeout)),
            ("shutdown-grace", Field::Time(&mut self.shutdown_grace)),
            ("upload-time", Field::Time(&mut self.upload_time)),
            ("cluster-timeout", Field::Time(&mut self.cluster_timeout)),
            ("node-silence", Field::Time(&mut self.node_silence)),
            ("cut-off-time", Field::Time(&mut self.cut_off_time)),
            ("drain-time", Field::Time(&mut self.drain_time)),
            ("idle-time", Field::Time(&mut cell.idle_time)),
            ("spares", Field::Count(&mut self.cells.spares, 0)),
            ("dedicated-cells", Field::Count(&mut self.cells.dedicated_cells, 0)),
            ("suspect-stay", Field::Time(&mut self.cells.suspect_stay)),
            ("cell-silence", Field::Time(&mut self.cells.cell_silence)),
        ]);
        table
    }

    pub fn set(&mut self, name: &str, value: &str) -> Result<(), String> {
        if let Some(field) = find(self.table(), name) {
            return field.set(value.trim()).map_err(|why| invalid(name, value, &why));
        }
        match self.cells.limits.run.set(Command::Serve, name, value.trim()) {
            Ok(true) => Ok(()),
            Ok(false) => Err(unknown("limit", name, &Self::names())),
            Err(why) => Err(invalid(name, value, &why)),
        }
    }

    pub fn names() -> Vec<&'static str> {
        let mut names: Vec<_> = Self::default().table().into_iter().map(|(name, _)| name).collect();
        names.extend(RunLimits::names(Command::Serve));
        names
    }

    /// Those that a tenant can have its own of.
    pub fn tenant_names() -> Vec<&'static str> {
        Self::default().tenant.table().into_iter().map(|(name, _)| name).collect()
    }
}

fn find<'a>(table: Table<'a>, name: &str) -> Option<Field<'a>> {
    table.into_iter().find(|(known, _)| *known == name).map(|(_, field)| field)
}

fn unknown(kind: &str, name: &str, names: &[&str]) -> String {
    format!("there is no {kind} called {name:?}; expected one of: {}", names.join(", "))
}

fn invalid(name: &str, value: &str, why: &str) -> String {
    format!("`{name}` cannot be {value:?}: {why}")
}

impl Field<'_> {
    fn set(self, text: &str) -> Result<(), String> {
        match self {
            Self::Size(field) => *field = values::size(text)?,
            Self::SizeWithin(field, range) => *field = values::size_within(text, range)?,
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
        let manual =
            std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../../docs/limits.md")).unwrap();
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
            let fields = format!("{limits:?}").replace("Some(", "").replace(')', "").replace(" }", ",");
            assert!(fields.contains(&field), "{name}");
        }
    }
}
