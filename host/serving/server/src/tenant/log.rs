//! The latest lines that a tenant's functions have written.

use std::collections::VecDeque;
use std::time::{SystemTime, UNIX_EPOCH};

use crate::api::{LogEntry, Stream};

/// About what an entry takes in memory beside its text.
const ENTRY_BYTES: u64 = 256;

#[derive(Default)]
pub struct Log {
    entries: VecDeque<LogEntry>,
    bytes: u64,
    position: u64,
}

fn size_in_memory(entry: &LogEntry) -> u64 {
    ENTRY_BYTES + entry.text.len() as u64
}

impl Log {
    /// Positions follow the clock, so that a reader's place still holds after a restart, or on another node.
    pub fn position_now() -> u64 {
        SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_micros() as u64
    }

    /// Drops the oldest lines to stay within `limit` bytes.
    pub fn push(&mut self, function: &str, request: &str, stream: Stream, text: String, limit: u64) {
        self.position = Self::position_now().max(self.position + 1);
        let time = humantime::format_rfc3339_millis(SystemTime::now().max(UNIX_EPOCH)).to_string();
        let entry = LogEntry {
            position: self.position,
            time,
            function: function.into(),
            request: request.into(),
            stream,
            text,
        };
        self.bytes += size_in_memory(&entry);
        self.entries.push_back(entry);
        while self.bytes > limit
            && let Some(oldest) = self.entries.pop_front()
        {
            self.bytes -= size_in_memory(&oldest);
        }
    }

    pub fn read(&self, after: u64, function: Option<&str>) -> Vec<LogEntry> {
        let later = self.entries.range(self.entries.partition_point(|entry| entry.position <= after)..);
        later
            .filter(|entry| function.is_none_or(|name| name == entry.function))
            .take(LogEntry::PAGE)
            .cloned()
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_newest_lines_are_kept_and_read_from_a_position() {
        let mut log = Log::default();
        for line in 0..10 {
            log.push(
                ["even", "odd"][line % 2],
                "id",
                Stream::Stdout,
                line.to_string(),
                4 * (ENTRY_BYTES + 1),
            );
        }
        let texts = |entries: Vec<LogEntry>| entries.into_iter().map(|entry| entry.text).collect::<String>();
        assert_eq!(texts(log.read(0, None)), "6789");
        assert_eq!(texts(log.read(0, Some("odd"))), "79");
        assert_eq!(texts(log.read(log.read(0, None)[1].position, None)), "89");
    }
}
