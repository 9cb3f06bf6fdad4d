//! Philox 4x32-10, the counter-based generator of Salmon, Moraes, Dror and Shaw (2011), with their constants.

use super::code::{Type, Value};

const ROUNDS: usize = 10;
const MULTIPLIERS: [i64; 2] = [0xd251_1f53, 0xcd9e_8d57];
const KEY_STEPS: [i64; 2] = [0x9e37_79b9, 0xbb67_ae85];

/// The first two words of the block whose key is the seed, and whose counter is the place and then the stream.
pub(super) fn random_bits<'a>(seed: Value<'a>, stream: Value<'a>, place: Value<'a>) -> Value<'a> {
    let words = |value: Value<'a>| value.words().map(|word| word.to(Type::U32));
    let mut key = words(seed);
    let mut counter = [words(place), words(stream)];
    for _ in 0..ROUNDS {
        let high = [0, 1].map(|half| counter[half][0].binary("mul.hi", MULTIPLIERS[half]));
        let low = [0, 1].map(|half| counter[half][0] * MULTIPLIERS[half]);
        counter = [0, 1].map(|half| [high[1 - half] ^ counter[half][1] ^ key[half], low[1 - half]]);
        key = [0, 1].map(|half| key[half] + KEY_STEPS[half]);
    }
    Value::from_words(Type::U64, counter[0])
}
