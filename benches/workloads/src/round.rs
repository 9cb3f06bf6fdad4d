//! What one round of a benchmark does.

/// The guest reads one of these from each line of its input, by its [`word`](Self::word).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Round {
    /// Every step, from the first upload to the last read, with results that start blank.
    Whole,
    /// No uploads or downloads: the data is where the round before left it.
    Resident,
    /// The same after overwriting the results, so that those of an earlier round cannot pass.
    Scrubbed,
}

impl Round {
    pub fn word(self) -> &'static str {
        match self {
            Self::Whole => "whole",
            Self::Resident => "resident",
            Self::Scrubbed => "scrubbed",
        }
    }

    pub fn parse(word: &str) -> Result<Self, String> {
        let round = [Self::Whole, Self::Resident, Self::Scrubbed].into_iter().find(|it| it.word() == word);
        round.ok_or_else(|| format!("a round is `whole`, `resident` or `scrubbed`, not `{word}`"))
    }
}
