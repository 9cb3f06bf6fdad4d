//! Operands, conditions and integer instructions.

use rand::Rng;

use super::{Writer, put};

impl Writer<'_> {
    pub fn word_register(&mut self) -> String {
        format!("%r{}", self.random.random_range(0..6))
    }

    pub fn long_register(&mut self) -> String {
        format!("%d{}", self.random.random_range(0..3))
    }

    pub fn constant(&mut self) -> i64 {
        let power = 1i64 << self.random.random_range(0..9);
        let nudge = self.random.random_range(-2..=2);
        match (self.is_wild(), self.random.random_range(0..4)) {
            (true, 0) => self.random.random::<i32>().into(),
            (true, 1) => (1 << self.random.random_range(8..32)) + nudge,
            (true, 2) => (1 << 31) + 16 * nudge,
            (true, _) => -power + nudge,
            (_, 0) => power,
            (_, 1) => power - 1,
            _ => self.random.random_range(-2..40),
        }
    }

    pub fn value(&mut self) -> String {
        if self.chance(0.55) { self.constant().to_string() } else { self.word_register() }
    }

    pub fn long(&mut self) -> String {
        match self.random.random_range(0..5) {
            0..2 => self.long_register(),
            _ if self.is_wild() => (self.constant().wrapping_shl(self.one(&[1, 31, 32, 33, 56]))
                ^ self.one(&[0, -1, 3]))
            .to_string(),
            _ => self.constant().to_string(),
        }
    }

    /// Sets a predicate, and returns it or its opposite.
    pub fn condition(&mut self) -> String {
        let [to, other, third] = [(); 3].map(|()| self.random.random_range(0..4));
        let relation = self.word("lt lt ge ge le gt eq ne");
        let sign = self.word("s u");
        let logic = self.word("and or xor");
        match self.random.random_range(0..12) {
            0 => {}
            1 => put!(self, "{logic}.pred %p{to}, %p{other}, %p{third};"),
            2 => put!(self, "setp.{relation}.{sign}64 %p{to}, {}, {};", self.long_register(), self.long()),
            3 => put!(
                self,
                "setp.{relation}.{logic}.{sign}32 %p{to}|%p{}, {}, {}, !%p{other};",
                (to + 1) % 4,
                self.word_register(),
                self.value()
            ),
            4 => put!(self, "@%p{other} setp.{relation}.{sign}16 %p{to}, %h0, {};", self.constant() as i16),
            _ => put!(self, "setp.{relation}.{sign}32 %p{to}, {}, {};", self.word_register(), self.value()),
        }
        format!("{}%p{to}", self.word(" !"))
    }

    pub fn predicate(&mut self) -> String {
        if self.chance(0.15) { format!("@{} ", self.condition()) } else { String::new() }
    }

    pub fn arithmetic(&mut self) {
        let to = self.word_register();
        let a = self.word_register();
        let b = self.value();
        let c = self.value();
        let long = self.long_register();
        let x = self.long_register();
        let y = self.long();
        let sign = self.word("s u");
        let count = if self.is_wild() { self.value() } else { self.word("1 2 3 4 5 8 16 24 31").into() };
        let on = self.predicate();
        let other = self.word("s u");
        match self.random.random_range(0..34) {
            0..4 => put!(self, "{on}{}.s32 {to}, {a}, {b};", self.word("add add sub")),
            4 => put!(self, "{on}mul.{}.{sign}32 {to}, {a}, {b};", self.word("lo lo hi")),
            5 => put!(self, "{on}mad.{}.{sign}32 {to}, {a}, {b}, {c};", self.word("lo lo hi")),
            6..9 => put!(self, "{on}{}.{sign}32 {to}, {a}, {b};", self.word("div rem min max")),
            9..13 => put!(self, "{on}{}.b32 {to}, {a}, {b};", self.word("and and or xor")),
            13 => put!(self, "{on}and.b32 {to}, {a}, {};", self.constant() << self.random.random_range(0..5)),
            14..17 => put!(self, "{on}{}32 {to}, {a}, {count};", self.word("shl.b shr.u shr.s")),
            17 => put!(self, "{on}{}32 {to}, {a};", self.word("neg.s abs.s not.b popc.b clz.b mov.b brev.b")),
            18 => put!(self, "{on}bfe.{sign}32 {to}, {a}, {count}, {};", self.word("0 1 2 5 8 31 32 %r4")),
            19 => put!(self, "{on}bfi.b32 {to}, {a}, {b}, {count}, {};", self.word("0 1 4 8 28 32")),
            20 => put!(self, "selp.b32 {to}, {b}, {c}, {};", self.condition().trim_start_matches('!')),
            21 => put!(self, "{on}mad.wide.{sign}32 {long}, {a}, {b}, {y};"),
            22 => put!(self, "{on}cvt.{other}64.{sign}32 {long}, {a};"),
            23 => put!(self, "{on}cvt.{other}{}.{sign}64 {to}, {x};", self.word("32 32 16 8")),
            24 => put!(self, "{on}cvt.{other}32.{sign}{} {to}, {a};", self.word("16 8")),
            25..28 => put!(self, "{on}{}64 {long}, {x}, {y};", self.word("add.s sub.s mul.lo.s mul.hi.u mul.hi.s and.b or.b xor.b div.s div.u rem.s rem.u min.u max.s min.s max.u")),
            28 => put!(self, "{on}{}64 {long}, {x}, {};", self.word("shl.b shr.u shr.s"), self.word("1 3 31 32 33 60 63 64 %r4")),
            29 => {
                let operation = self.word("add.s sub.s mul.lo.s and.b or.b xor.b min.u max.s div.u rem.s");
                let operand = self.constant() as i16;
                put!(self, "cvt.u16.u32 %h0, {a}; {operation}16 %h0, %h0, {operand}; cvt.{sign}32.{sign}16 {to}, %h0;");
            }
            30 => put!(self, "{}16 %h0, %h0, {count}; mul.wide.{sign}16 {to}, %h0, 3;", self.word("shl.b shr.u shr.s")),
            31 => put!(self, "{on}bmsk.{}.b32 {to}, {}, {b};", self.word("clamp wrap"), self.word("0 0 3")),
            32 => put!(self, "div.{sign}32 %t0, {a}, {b}; mul.lo.s32 %t1, %t0, {b}; sub.s32 %t1, {a}, %t1; mad.lo.s32 {to}, %t0, {c}, %t1;"),
            _ => {
                // A division as compilers write it, with a multiplier that may be slightly off.
                let by = self.random.random_range(3..200u64);
                let shift = self.random.random_range(0..6);
                let multiplier = ((1 << (32 + shift)) / by + self.one(&[1, 1, 0, 70_000])) as u32;
                put!(self, "mul.hi.{sign}32 %t0, {a}, {multiplier}; shr.{sign}32 %t0, %t0, {shift}; mad.lo.s32 {to}, %t0, -{by}, {a};");
            }
        }
    }
}
