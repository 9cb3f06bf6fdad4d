//! A route's arguments. Nothing in them is percent-decoded.

pub struct Query(String);

impl Query {
    pub fn new(text: &str) -> Self {
        Self(text.into())
    }

    /// Empty if it is missing.
    pub fn text(&self, name: &str) -> &str {
        self.0.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('=')).unwrap_or_default()
    }

    pub fn number(&self, name: &str, default: u64) -> u64 {
        match self.text(name) {
            "" => default,
            text => text.parse().expect("a number"),
        }
    }

    pub fn word(&self, name: &str, default: u32) -> u32 {
        self.number(name, default.into()).try_into().expect("a 32-bit number")
    }

    pub fn flag(&self, name: &str) -> bool {
        self.number(name, 0) != 0
    }
}
