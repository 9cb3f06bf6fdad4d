//! BERT's uncased WordPiece tokenizer. It gives the ids that Hugging Face's `tokenizers` gives.

use unicode_categories::UnicodeCategories;
use unicode_normalization::UnicodeNormalization;

use crate::vocabulary::Vocabulary;

/// Where sentence-transformers cuts a text for this model, counting `[CLS]` and `[SEP]`.
pub const MOST_TOKENS: usize = 256;
/// A word with more characters is unknown.
const LONGEST_WORD: usize = 100;

const UNKNOWN: u32 = 100;
const START: u32 = 101;
const END: u32 = 102;
/// A text that spells one of these out gets that token.
pub const SPECIAL: [(&str, u32); 5] =
    [("[PAD]", 0), ("[UNK]", UNKNOWN), ("[CLS]", START), ("[SEP]", END), ("[MASK]", 103)];

pub fn tokenize(vocabulary: &Vocabulary, text: &str) -> Vec<u32> {
    let mut ids = vec![START];
    let mut rest = text;
    while !rest.is_empty() && ids.len() < MOST_TOKENS {
        let Split { plain, special, after } = split_at_special(rest);
        for word in words(plain).take(MOST_TOKENS - ids.len()) {
            ids.extend(pieces(vocabulary, &word).unwrap_or_else(|| vec![UNKNOWN]));
        }
        if let Some(id) = special {
            ids.push(id);
        }
        rest = after;
    }
    ids.truncate(MOST_TOKENS - 1);
    ids.push(END);
    ids
}

/// A text, cut at the first special token that it spells out, if there is one.
struct Split<'a> {
    plain: &'a str,
    special: Option<u32>,
    after: &'a str,
}

fn split_at_special(text: &str) -> Split<'_> {
    for (at, _) in text.match_indices('[') {
        let (plain, rest) = text.split_at(at);
        for (name, id) in SPECIAL {
            if let Some(after) = rest.strip_prefix(name) {
                return Split { plain, special: Some(id), after };
            }
        }
    }
    Split { plain: text, special: None, after: "" }
}

/// The words of a text, in lower case and without accents.
fn words(text: &str) -> impl Iterator<Item = String> {
    let visible = text.chars().filter(|&c| !is_ignored(c));
    let mut rest = visible.nfd().filter(|c| !c.is_mark_nonspacing()).flat_map(char::to_lowercase).peekable();
    std::iter::from_fn(move || {
        let first = rest.find(|c| !c.is_whitespace())?;
        let mut word = String::from(first);
        if !stands_alone(first) {
            word.extend(std::iter::from_fn(|| rest.next_if(|&c| !c.is_whitespace() && !stands_alone(c))));
        }
        Some(word)
    })
}

fn is_ignored(c: char) -> bool {
    c == char::REPLACEMENT_CHARACTER || (c.is_other() && !matches!(c, '\t' | '\n' | '\r'))
}

/// Punctuation and CJK ideographs. The reference leaves out U+2B820 to U+2B91F, so this does too.
fn stands_alone(c: char) -> bool {
    c.is_ascii_punctuation()
        || c.is_punctuation()
        || matches!(
            u32::from(c),
            0x3400..=0x4DBF
                | 0x4E00..=0x9FFF
                | 0xF900..=0xFAFF
                | 0x20000..=0x2A6DF
                | 0x2A700..=0x2B81F
                | 0x2B920..=0x2CEAF
                | 0x2F800..=0x2FA1F
        )
}

/// Takes the longest piece that fits, again and again. Nothing if some part fits none.
fn pieces(vocabulary: &Vocabulary, word: &str) -> Option<Vec<u32>> {
    if word.chars().count() > LONGEST_WORD {
        return None;
    }
    let mut ids = Vec::new();
    let mut rest = word;
    while !rest.is_empty() {
        let (id, length) = vocabulary.longest(if ids.is_empty() { "" } else { "##" }, rest)?;
        ids.push(id);
        rest = &rest[length..];
    }
    Some(ids)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ids(text: &str) -> Vec<u32> {
        let table = Vocabulary::prepare("[PAD]\nun\nunable\n##a\n##able\n##s\n!\na").unwrap();
        tokenize(&Vocabulary::new(&table).unwrap(), text)
    }

    #[test]
    fn words_are_normalised_and_split() {
        let split = |text| words(text).collect::<Vec<_>>().join(" ");
        assert_eq!(split(" Crème\u{a0}BRÛLÉE\t\r\nİ "), "creme brulee i");
        assert_eq!(split("it's $5—«ok»"), "it ' s $ 5 — « ok »");
        assert_eq!(split("ab中文cdかな"), "ab 中 文 cdかな");
        assert_eq!(split("a\0b\u{200d}c\u{fffd}d\u{b}e"), "abcde");
    }

    #[test]
    fn the_longest_piece_wins_and_a_word_is_unknown_as_a_whole() {
        assert_eq!(ids("Unables una! unx able"), [START, 2, 5, 1, 3, 6, UNKNOWN, UNKNOWN, END]);
        assert_eq!(ids(&"a".repeat(100)).len(), 102);
        assert_eq!(ids(&"a".repeat(101)), [START, UNKNOWN, END]);
    }

    #[test]
    fn special_tokens_count_only_as_they_are_spelt() {
        assert_eq!(ids("a[MASK]a[[SEP]"), [START, 7, 103, 7, UNKNOWN, END, END]);
        assert_eq!(ids("[mask]"), [START, UNKNOWN, UNKNOWN, UNKNOWN, END]);
    }

    #[test]
    fn a_long_text_is_cut_even_within_a_word() {
        let cut = ids(&format!("{} unables [MASK] a", "!".repeat(253)));
        assert_eq!(cut[252..], [6, 6, 2, END]);
        assert_eq!(ids(&"[MASK]".repeat(300)).len(), MOST_TOKENS);
    }
}
