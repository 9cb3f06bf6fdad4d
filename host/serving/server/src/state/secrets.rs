//! Secrets as they are stored: sealed with a key from `secrets.key`, which is kept apart from the state.
//!
//! A version's secrets are sealed together, with ChaCha20-Poly1305. Its tenant's id, its function and its
//! number are the associated data, so they open nowhere else. The nonce is a keyed hash of all that and of
//! the secrets (the SIV construction): nodes need no counter, and two that seal the same version agree.
//!
//! The file may have several keys, one on each line. All of them open; the state says which one seals.

use std::collections::BTreeMap;
use std::path::Path;

use data_encoding::BASE64;
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use serde::{Deserialize, Serialize};
use warpbox_runtime::{Code, Result};

use super::keys::is_key;
use crate::api::Name;
use crate::files::read_text;

/// Starts a line that gives up a key, by its id.
const LOST: &str = "lost ";

/// By name.
pub type Values = BTreeMap<String, String>;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Secrets {
    Sealed {
        /// The key's id.
        key: String,
        names: Vec<String>,
        /// The nonce, the ciphertext and the tag, in Base64.
        sealed: String,
    },
    /// None at all, or those of format 1 that have not been sealed yet.
    Plain(Values),
}

impl Default for Secrets {
    fn default() -> Self {
        Self::Plain(Values::new())
    }
}

impl Secrets {
    pub fn names(&self) -> Vec<String> {
        match self {
            Self::Sealed { names, .. } => names.clone(),
            Self::Plain(values) => values.keys().cloned().collect(),
        }
    }
}

/// The version that secrets belong to.
#[derive(Clone, Copy)]
pub struct Binding<'a> {
    pub tenant: i64,
    pub function: &'a Name,
    pub version: u32,
}

impl Binding<'_> {
    fn associated_data(self) -> String {
        format!("{}/{}/{}\n", self.tenant, self.function, self.version)
    }
}

#[derive(PartialEq)]
pub struct SealingKey {
    /// Names it in records and messages, and tells nothing of it.
    pub id: String,
    for_cipher: [u8; 32],
    for_nonces: [u8; 32],
}

impl SealingKey {
    fn new(line: &str) -> Self {
        let derive = |purpose| blake3::derive_key(purpose, line.as_bytes());
        let id = blake3::Hash::from_bytes(derive("warpbox secrets 1: id")).to_hex()[..16].into();
        Self {
            id,
            for_cipher: derive("warpbox secrets 1: cipher"),
            for_nonces: derive("warpbox secrets 1: nonces"),
        }
    }

    fn cipher(&self) -> Option<LessSafeKey> {
        UnboundKey::new(&CHACHA20_POLY1305, &self.for_cipher).ok().map(LessSafeKey::new)
    }

    /// None only for more bytes than the cipher takes, which is far more than a version may have.
    pub fn seal(&self, binding: Binding<'_>, values: &Values) -> Option<Secrets> {
        let associated = binding.associated_data();
        let mut bytes = serde_json::to_vec(values).ok()?;
        let mut nonce = [0; NONCE_LEN];
        let mut hasher = blake3::Hasher::new_keyed(&self.for_nonces);
        hasher.update(associated.as_bytes()).update(&bytes).finalize_xof().fill(&mut nonce);
        self.cipher()?
            .seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::from(associated), &mut bytes)
            .ok()?;
        let sealed = BASE64.encode(&[&nonce[..], &bytes].concat());
        Some(Secrets::Sealed { key: self.id.clone(), names: values.keys().cloned().collect(), sealed })
    }

    fn open(&self, binding: Binding<'_>, sealed: &str) -> Option<Values> {
        let mut bytes = BASE64.decode(sealed.as_bytes()).ok()?;
        let (nonce, rest) = bytes.split_first_chunk_mut::<NONCE_LEN>()?;
        let nonce = Nonce::assume_unique_for_key(*nonce);
        let text = self.cipher()?.open_in_place(nonce, Aad::from(binding.associated_data()), rest).ok()?;
        serde_json::from_slice(text).ok()
    }
}

/// What `secrets.key` holds.
#[derive(Default, PartialEq)]
pub struct Keyring {
    pub keys: Vec<SealingKey>,
    /// The ids of keys that the operator has given up.
    pub lost: Vec<String>,
}

impl Keyring {
    pub fn read(path: &Path) -> Result<Self> {
        let mut keyring = Self::default();
        for line in read_text(path)?.lines() {
            if let Some(id) = line.strip_prefix(LOST) {
                keyring.lost.push(id.trim().into());
            } else if is_key(line) {
                keyring.keys.push(SealingKey::new(line));
            } else {
                return Err(Code::InvalidArgument.because(format!(
                    "each line of {path:?} must be a key of 32 to 256 ASCII characters, with no spaces"
                )));
            }
        }
        Ok(keyring)
    }

    pub fn key(&self, id: &str) -> Option<&SealingKey> {
        self.keys.iter().find(|key| key.id == id)
    }

    /// None without their key, or if they have been changed or moved.
    pub fn open(&self, binding: Binding<'_>, secrets: &Secrets) -> Option<Values> {
        match secrets {
            Secrets::Sealed { key, names, sealed } => {
                self.key(key)?.open(binding, sealed).filter(|values| values.keys().eq(names))
            }
            Secrets::Plain(values) => Some(values.clone()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_open_only_with_their_key_and_in_their_place() {
        let keyring = |line| Keyring { keys: vec![SealingKey::new(line)], lost: Vec::new() };
        let own = keyring("one");
        let function = "f".parse().unwrap();
        let other_function = "g".parse().unwrap();
        let binding = Binding { tenant: 7, function: &function, version: 2 };
        let values = Values::from([("key".into(), "hush".into())]);
        let sealed = own.keys[0].seal(binding, &values).unwrap();
        let stored: Secrets = serde_json::from_str(&serde_json::to_string(&sealed).unwrap()).unwrap();
        assert_eq!(own.open(binding, &stored), Some(values));
        assert_eq!(keyring("two").open(binding, &stored), None);
        for elsewhere in [
            Binding { tenant: 8, ..binding },
            Binding { function: &other_function, ..binding },
            Binding { version: 3, ..binding },
        ] {
            assert_eq!(own.open(elsewhere, &stored), None);
        }
    }

    #[test]
    fn plain_secrets_of_any_names_are_not_taken_for_sealed_ones() {
        let stored = serde_json::from_str(r#"{"key":"a","names":"b","sealed":"c"}"#).unwrap();
        assert!(matches!(stored, Secrets::Plain(values) if values.len() == 3));
    }
}
