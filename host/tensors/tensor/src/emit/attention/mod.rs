//! Attention in one kernel, by the method of FlashAttention (Dao and others, 2022).
//!
//! A block takes a tile of queries, and goes through the keys and values a tile at a time. For each query it keeps the
//! greatest score so far, and scales what it has summed whenever that grows. So no matrix of scores is ever stored.

mod plain;
mod tensor_cores;

use std::f64::consts::LOG2_E;

use super::code::{Type, Value, both};
use super::writer::{Grid, Writer};
use crate::graph::NodeId;
use crate::index::Index;
use crate::op::{Attention, QUERY_TILE};

/// One block's part of the work.
struct Block<'a> {
    id: NodeId,
    attention: Attention,
    count: u64,
    batch: Index,
    /// Which tile of queries it has.
    tile: Index,
    /// What takes a product to the power of two that weighs its value.
    scale: Value<'a>,
}

/// What a thread keeps for one query, whose scores it shares with some neighbouring lanes.
struct Query<'a> {
    number: Index,
    /// The place of the last key that it sees.
    last_key: Value<'a>,
    greatest: Value<'a>,
    /// Of this thread's weights alone.
    total: Value<'a>,
    lanes: u64,
}

impl Attention {
    /// The features of a key and of a value, each padded to what a tile can have.
    fn padded_features(&self) -> [u64; 2] {
        self.features.map(|features| features.next_power_of_two().max(16))
    }
}

impl<'a> Query<'a> {
    fn across_lanes(
        &self,
        mut value: Value<'a>,
        join: impl Fn(Value<'a>, Value<'a>) -> Value<'a>,
    ) -> Value<'a> {
        for level in 0..self.lanes.ilog2() {
            value = join(value, value.shuffle("bfly", 1 << level));
        }
        value
    }

    /// Turns its products with some keys into their weights, and scales its sums to suit those.
    fn weigh(
        &self,
        block: &Block<'a>,
        products: &[Value<'a>],
        keys: &[Value<'a>],
        sums: &[Value<'a>],
    ) -> Vec<Value<'a>> {
        let score = |(product, key): (&Value<'a>, &Value<'a>)| {
            (*product * block.scale).unless(key.gt(self.last_key), f64::NEG_INFINITY)
        };
        let scores: Vec<Value> = products.iter().zip(keys).map(score).collect();
        let own_greatest =
            scores.iter().fold(self.greatest, |greatest, score| greatest.binary("max", *score));
        let greatest = self.across_lanes(own_greatest, |a, b| a.binary("max", b));
        // While every score is minus infinity, each weight is to be 0.
        let base = greatest.unless(greatest.eq(f64::NEG_INFINITY), 0);
        let weight = |score: Value<'a>| (score - base).unary("ex2.approx.ftz");
        let correction = weight(self.greatest);
        let weights: Vec<Value> = scores.into_iter().map(weight).collect();
        self.total.set(weights.iter().fold(self.total * correction, |total, weight| total + *weight));
        self.greatest.set(greatest);
        for sum in sums {
            sum.set(*sum * correction);
        }
        weights
    }
}

impl<'a> Writer<'a> {
    pub fn attention(&mut self, attention: Attention) -> Grid {
        let id = self.kernel.roots[0];
        let tiles = attention.queries.div_ceil(QUERY_TILE);
        let count = attention.batches * tiles;
        let number = self.bind(self.block_number(), count);
        let (batch, tile) = self.atoms.divide(&number, tiles);
        let scale = self.value(self.graph[id].operands[3], &Index::default()) * LOG2_E;
        let block = Block { id, attention, count, batch, tile, scale };
        if attention.uses_tensor_cores {
            self.attend_on_tensor_cores(&block)
        } else {
            self.attend_plainly(&block)
        }
    }

    /// `within` is its place in the block's tile.
    fn query(&mut self, block: &Block<'a>, within: Value<'a>, lanes: u64) -> Query<'a> {
        let Attention { queries, keys, is_causal, .. } = block.attention;
        let number = block.tile.clone() * QUERY_TILE + self.bind(within, QUERY_TILE);
        let mut last_key = self.size(keys as i64 - 1);
        if is_causal {
            last_key = last_key.binary("min", self.index(&(number.clone() + (keys - queries))));
        }
        let greatest = self.code.number(Type::F32, f64::NEG_INFINITY).variable();
        Query { number, last_key, greatest, total: greatest.like(0).variable(), lanes }
    }

    /// Runs `body`, unless no query of the block sees this key or any later one.
    fn if_any_sees(&mut self, block: &Block<'a>, key: &Index, body: impl FnOnce(&mut Self)) {
        let Attention { queries, keys, is_causal, .. } = block.attention;
        if !is_causal {
            return body(self);
        }
        let end = block.tile.clone() * QUERY_TILE + (QUERY_TILE + keys - queries);
        let is_seen = self.index(key).lt(self.index(&end));
        self.when(is_seen, body);
    }

    /// `features` has the place of each sum in the query's row of the result.
    fn store_query(&mut self, block: &Block<'a>, query: &Query<'a>, sums: &[Value<'a>], features: &[Index]) {
        let Attention { queries, features: [_, width], .. } = block.attention;
        let scale = query.across_lanes(query.total, |a, b| a + b).unary("rcp.rn");
        let exists = self.is_below(&query.number, queries);
        let start =
            (block.batch.clone() * queries + self.atoms.at_most(query.number.clone(), queries - 1)) * width;
        for (sum, feature) in sums.iter().zip(features) {
            let is_inside = both(exists, self.is_below(feature, width));
            let index = start.clone() + self.atoms.at_most(feature.clone(), width - 1);
            self.store(block.id, &[index], &[*sum * scale], is_inside);
        }
    }
}
