//! `warpbox-guest.toml`, which marks a folder as a project.

use std::path::Path;

use serde::Deserialize;

use crate::deploy::DeploySettings;
use crate::{Code, Error, Result, files};

const FORMAT: u32 = 1;
const MAX_NAME_CHARACTERS: usize = 64;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Manifest {
    #[serde(rename = "format")]
    _format: Option<u32>,
    pub name: String,
    pub language: String,
    #[serde(default)]
    pub http: bool,
    /// For every `.cu` file.
    #[serde(default)]
    pub cuda_flags: Vec<String>,
    /// For the language's compiler.
    #[serde(default)]
    pub build_flags: Vec<String>,
    /// Paths, from the project, of components that export what the program imports.
    #[serde(default)]
    pub components: Vec<String>,
    /// The path, from the project, of an SDK to use in place of the binary's own.
    pub sdk: Option<String>,
    #[serde(default)]
    pub deploy: DeploySettings,
}

#[derive(Deserialize)]
struct Version {
    format: Option<u32>,
}

impl Manifest {
    pub fn read(path: &Path) -> Result<Self> {
        let text = files::read_text(path)?;
        let wrong = |why: String| wrong(path, &why);
        let version: Version = toml::from_str(&text).map_err(|error| wrong(error.to_string()))?;
        if let Some(format) = version.format.filter(|format| *format != FORMAT) {
            return Err(wrong(format!(
                "its format is {format}, and this Warpbox reads {FORMAT}; upgrade Warpbox"
            )));
        }
        let manifest: Self = toml::from_str(&text).map_err(|error| wrong(error.to_string()))?;
        let is_plain = |c: char| c.is_alphanumeric() || "-_. ".contains(c);
        let name = &manifest.name;
        if !(name.chars().all(is_plain) && (1..=MAX_NAME_CHARACTERS).contains(&name.chars().count())) {
            return Err(wrong(format!(
                "`name` becomes a file's name, so give it 1 to {MAX_NAME_CHARACTERS} letters, digits, `-` and `_`"
            )));
        }
        manifest.deploy.check().map_err(wrong)?;
        Ok(manifest)
    }

    pub fn text(name: &str, language: &str, http: bool) -> String {
        format!("format = {FORMAT}\nname = \"{name}\"\nlanguage = \"{language}\"\nhttp = {http}\n")
    }
}

pub fn wrong(path: &Path, why: &str) -> Error {
    Code::InvalidArgument.because(format!("{path:?}: {}", why.trim_end()))
}

/// A name after a folder's that every language's tools accept.
pub fn plain_name(folder: &str) -> String {
    let words =
        folder.split(|c: char| !(c.is_ascii_alphanumeric() || c == '_')).filter(|word| !word.is_empty());
    let name = words.collect::<Vec<_>>().join("-").to_ascii_lowercase();
    let name = if name.starts_with(|c: char| c.is_ascii_alphabetic()) { name } else { format!("app-{name}") };
    name[..name.len().min(MAX_NAME_CHARACTERS)].trim_end_matches('-').into()
}

#[cfg(test)]
mod tests {
    #[test]
    fn any_folder_gives_a_plain_name() {
        let cases = [
            ("hello_gpu", "hello_gpu"),
            ("My App (2)", "my-app-2"),
            ("3d", "app-3d"),
            ("\"; x = '$(y)", "x-y"),
            ("日本語", "app"),
            (&"a".repeat(200), &"a".repeat(64)),
        ];
        for (folder, name) in cases {
            assert_eq!(super::plain_name(folder), name);
        }
    }
}
