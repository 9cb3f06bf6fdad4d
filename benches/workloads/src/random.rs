//! The source of every input: SplitMix64 from seed 1.

pub struct Random(u64);

impl Default for Random {
    fn default() -> Self {
        Self::new()
    }
}

impl Random {
    pub fn new() -> Self {
        Self(1)
    }

    fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let z = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let z = (z ^ z >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        z ^ z >> 31
    }

    /// In `0..1`, from the top 24 bits.
    pub fn unit(&mut self) -> f32 {
        (self.bits() >> 40) as i32 as f32 / (1 << 24) as f32
    }

    pub fn below(&mut self, limit: usize) -> usize {
        (((self.bits() >> 32) * limit as u64) >> 32) as usize
    }

    /// Each value is a function of a fresh [`unit`](Self::unit).
    pub fn values<T>(&mut self, count: usize, value: impl Fn(f32) -> T) -> Vec<T> {
        (0..count).map(|_| value(self.unit())).collect()
    }

    pub fn units(&mut self, count: usize) -> Vec<f32> {
        self.values(count, |u| u)
    }
}
