//! What real kernels do with choices: rings, flags, unrolled loops and shuffled indices. Each is often a little wrong.

use rand::Rng;

use super::{Writer, put};

impl Writer<'_> {
    pub fn idiom(&mut self, depth: usize) {
        match self.random.random_range(0..4) {
            0 => self.ring(depth),
            1 => self.flag(depth),
            2 => self.unrolled(),
            _ => self.broadcast(),
        }
    }

    /// Mostly `right`, and else a number near it.
    fn nearly(&mut self, right: i64) -> i64 {
        if self.chance(0.15) { right + self.one(&[-1, 1, right]) } else { right }
    }

    /// Goes back to `top` for as long as fuel lasts and `test` sets `%q`.
    fn go_round(&mut self, top: &str, test: &str) {
        self.line(
            "add.u32 %rounds, %rounds, 1; sub.s32 %fuel, %fuel, 1; setp.lt.s32 %q, %fuel, 0; @%q bra end;",
        );
        put!(self, "{test} @%q bra {top};");
    }

    /// `%r4` counts the stages, and `%r5` is an offset that turns back with it.
    fn ring(&mut self, depth: usize) {
        let [top, after] = [(); 2].map(|()| self.label());
        let stages = self.random.random_range(2..6);
        let step = self.one(&[1, 3, 64, -8, 1 << 30]);
        let first_stage = self.one(&["0", "0", "1", "7", "%r2"]);
        let first_offset = if self.chance(0.5) { "0".into() } else { self.value() };
        put!(self, "mov.b32 %r4, {first_stage}; mov.b32 %r5, {first_offset}; {top}:");
        self.access_at("%r5");
        if self.chance(0.3) {
            self.statements(depth, 2);
        }
        let restart = self.nearly(0);
        let back = self.nearly(stages).wrapping_mul(step) as i32;
        put!(self, "add.s32 %r4, %r4, 1; add.s32 %r5, %r5, {step};");
        put!(self, "setp.{}32 %p3, %r4, {stages};", self.word("eq.s eq.s ge.s ge.u gt.s"));
        match self.random.random_range(0..4) {
            0 => put!(
                self,
                "selp.b32 %r4, {restart}, %r4, %p3; selp.b32 %t0, {back}, 0, %p3; sub.s32 %r5, %r5, %t0;"
            ),
            1 => put!(self, "selp.b32 %r4, {restart}, %r4, %p3; selp.b32 %r5, 0, %r5, %p3;"),
            2 => put!(
                self,
                "@%p3 mov.b32 %r4, {restart}; @{} sub.s32 %r5, %r5, {back};",
                self.word("%p3 %p3 %p0")
            ),
            _ => put!(self, "@!%p3 bra {after}; mov.b32 %r4, {restart}; sub.s32 %r5, %r5, {back};"),
        }
        put!(self, "{after}:");
        self.go_round(&top, "setp.lt.s32 %q, %rounds, 12;");
    }

    /// A flag is set under a test of an index, perhaps in a loop, and guards an access at that index later.
    fn flag(&mut self, depth: usize) {
        let [top, tested, after] = [(); 3].map(|()| self.label());
        let index = self.word_register();
        let is_predicate = self.chance(0.4);
        let [clear, set] = if is_predicate {
            ["mov.pred %p3, 0;".into(), format!("mov.pred %p3, {};", self.word("1 1 %p0"))]
        } else {
            ["mov.b32 %t7, 0;".into(), format!("mov.b32 %t7, {};", self.word("1 1 5 -1 %r0"))]
        };
        let is_cleared_each_round = self.chance(0.7);
        put!(self, "{clear} {top}: {}", if is_cleared_each_round { &clear[..] } else { "" });
        put!(
            self,
            "setp.{}32 %q, {index}, {}; @%q bra {tested}; {set}",
            self.word("ge.u ge.u ge.s lt.s"),
            self.value()
        );
        if self.chance(0.3) {
            self.statements(depth, 2);
        }
        put!(self, "{tested}:");
        if self.chance(0.2) {
            put!(self, "add.s32 {index}, {index}, {};", self.constant());
        }
        if self.chance(0.5) {
            let test = format!("setp.lt.s32 %q, %rounds, {};", self.word("2 5 %r2"));
            self.go_round(&top, &test);
        }
        if !is_predicate {
            put!(self, "setp.{}.s32 %p3, %t7, {};", self.word("ne ne gt eq"), self.nearly(0));
        }
        put!(self, "@{}%p3 bra {after};", self.word("! ! ! "));
        self.access_at(&index);
        put!(self, "{after}:");
    }

    /// `for (i = start; i < limit; i += step)`, unrolled four times, with a second loop for the rest.
    fn unrolled(&mut self) {
        let [main, rest, last, after] = [(); 4].map(|()| self.label());
        let shift = self.one(&[0, 0, 2, 5]);
        let step = 1i64 << shift;
        put!(self, "and.b32 %r5, {}, 31; and.b32 %r4, {}, 255;", self.value(), self.word_register());
        put!(self, "setp.ge.s32 %q, %r5, %r4; @%q bra {after}; not.b32 %t6, %r5; add.s32 %t6, %t6, %r4;");
        put!(self, "shr.u32 %t7, %t6, {shift}; add.s32 %r4, %t7, {}; and.b32 %r4, %r4, 3;", self.nearly(1));
        put!(
            self,
            "setp.lt.u32 %q, %t6, {}; @%q bra {rest}; sub.s32 %t7, %t7, %r4; {main}:",
            self.nearly(3 * step)
        );
        put!(self, "add.s32 %r5, %r5, {}; add.s32 %t7, %t7, -4;", self.nearly(4 * step));
        self.go_round(&main, "setp.ne.s32 %q, %t7, -1;");
        put!(self, "{rest}: setp.eq.s32 %q, %r4, 0; @%q bra {after}; {last}:");
        self.access_at("%r5");
        put!(self, "add.s32 %r5, %r5, {step}; add.s32 %r4, %r4, -1;");
        self.go_round(&last, "setp.ne.s32 %q, %r4, 0;");
        put!(self, "{after}:");
    }

    /// An index that is the warp's number, or nearly, and has been through a shuffle.
    fn broadcast(&mut self) {
        let to = self.word_register();
        put!(self, "shr.u32 %t6, %tid.x, {};", self.nearly(5));
        put!(self, "shfl.sync.idx.b32 {to}, %t6, {}, 31, -1;", self.word("0 0 31 %r0"));
        self.access_at(&to);
    }
}
