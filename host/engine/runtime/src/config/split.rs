//! What `--split` takes.

/// When one launch runs on several devices. It never does unless that is proved to give the same result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Split {
    /// Where that is predicted to pay.
    #[default]
    Auto,
    Always,
    Never,
}

impl std::str::FromStr for Split {
    type Err = &'static str;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        match text {
            "auto" => Ok(Self::Auto),
            "always" => Ok(Self::Always),
            "never" => Ok(Self::Never),
            _ => Err("expected `auto`, `always` or `never`"),
        }
    }
}
