//! One pass of a reduction. The order of its operations follows from the shapes alone.

use super::code::{Type, Value};
use super::{BLOCK, Pass, Place, Slot, Writer, functions};
use crate::Reduction::{self, *};

const WARP: u64 = 32;

/// A result so far, and then its place if that is wanted.
type Partial<'a> = Vec<Value<'a>>;

fn combine<'a>(operation: Reduction, a: &[Value<'a>], b: &[Value<'a>]) -> Partial<'a> {
    let (own, other) = (a[0], b[0]);
    let is_better = match operation {
        Sum | Mean => return vec![own + other],
        Prod => return vec![own * other],
        Min | All => return vec![functions::minimum(own, other)],
        Max | Any => return vec![functions::maximum(own, other)],
        Argmin => other.lt(own),
        Argmax => other.gt(own),
    };
    let is_earlier = b[1].lt(a[1]);
    let wins = is_better | (other.eq(own) & is_earlier) | (other.is_nan() & (!own.is_nan() | is_earlier));
    vec![own.unless(wins, other), a[1].unless(wins, b[1])]
}

/// What the lane at this distance has.
fn exchange(value: Value, distance: u64) -> Value {
    if value.ty.bits() == 64 {
        return Value::from_words(value.ty, value.words().map(|word| exchange(word, distance)));
    }
    let other = value.code.register(value.ty);
    value.code.line(format_args!("shfl.sync.bfly.b32 {other}, {value}, {distance}, 31, 0xffffffff"));
    other
}

/// Gives each of `lanes` neighbours the result of them all.
fn share<'a>(operation: Reduction, own: Partial<'a>, lanes: u64) -> Partial<'a> {
    (0..lanes.ilog2()).fold(own, |own, level| {
        let other: Partial = own.iter().map(|value| exchange(*value, 1 << level)).collect();
        combine(operation, &own, &other)
    })
}

impl<'a> Writer<'a> {
    pub(super) fn reduce(&self, pass: &Pass) {
        let index = self.structure.index;
        let (group, lane) = match pass.lanes {
            1 => (self.numbered(BLOCK, "tid.x"), self.code.integer(index, 0)),
            WARP => (self.numbered(BLOCK / WARP, "tid.y"), self.special("tid.x").to(index)),
            _ => (self.special("ctaid.x").to(index), self.special("tid.x").to(index)),
        };
        let work = || {
            let mut partial = share(pass.operation, self.gather(pass, group, lane), pass.lanes.min(WARP));
            if pass.lanes == BLOCK {
                partial = share(pass.operation, self.across_warps(partial), BLOCK / WARP);
            }
            match pass.lanes {
                1 => self.conclude(pass, group, &partial),
                _ => self.code.when(lane.eq(0), || self.conclude(pass, group, &partial)),
            }
        };
        // Every block has work, and its barrier is plainly reached by all.
        if pass.lanes == BLOCK { work() } else { self.code.when(group.lt(self.size(Slot::Count)), work) }
    }

    /// One lane's share of its group's chunk.
    fn gather(&self, pass: &Pass, group: Value<'a>, lane: Value<'a>) -> Partial<'a> {
        let (kept, chunk) = (self.unravel(group, 0..pass.kept), self.size(Slot::Chunk));
        let start = kept[pass.chunk_axis] * chunk;
        let (flat, end) =
            ((start + lane).variable(), (start + chunk).binary("min", self.size(Slot::Reduced)));
        let ty = Type::from(pass.element);
        let (least, most) =
            if ty.is_real() { (-f64::INFINITY, f64::INFINITY) } else { (i32::MIN.into(), i32::MAX.into()) };
        let identity = match pass.operation {
            Sum | Mean => 0.0,
            Prod => 1.0,
            Min | Argmin | All => most,
            Max | Argmax | Any => least,
        };
        let mut partial = vec![self.code.number(ty, identity).variable()];
        partial.extend(
            pass.operation.gives_places().then(|| self.code.integer(Type::S32, i32::MAX.into()).variable()),
        );
        let round = || {
            let coordinates = [kept, self.unravel(flat, pass.kept..self.structure.rank)].concat();
            let values = self.steps(&mut Place { flat, coordinates, forms: Default::default() });
            let place = pass.place.map_or_else(|| flat.to(Type::S32), |step| values[step]);
            let next = combine(pass.operation, &partial, &[values[pass.value], place]);
            partial.iter().zip(next).for_each(|(variable, value)| variable.set(value));
            flat.set(flat + pass.lanes as i64);
            flat.lt(end)
        };
        self.code.when(flat.lt(end), || self.code.repeat(round));
        partial
    }

    /// Gives each run of lanes the results of all the block's warps, one each.
    fn across_warps(&self, partial: Partial<'a>) -> Partial<'a> {
        let (code, thread, warps) = (self.code, self.special("tid.x"), (BLOCK / WARP) as i64);
        code.line(format_args!(".shared .align 8 .b8 partials[{}]", 16 * warps));
        let start = code.register(Type::S32);
        code.line(format_args!("mov.u32 {start}, partials"));
        code.when((thread & 31).eq(0), || {
            let address = thread.shift_down(5).fma(16, start);
            for (number, value) in partial.iter().enumerate() {
                code.line(format_args!("st.shared.{} [{address}+{}], {value}", value.ty, 8 * number));
            }
        });
        code.line(format_args!("bar.sync 0"));
        let address = (thread & (warps - 1)).fma(16, start);
        let load = |(number, own): (usize, &Value)| {
            let value = code.register(own.ty);
            code.line(format_args!("ld.shared.{} {value}, [{address}+{}]", own.ty, 8 * number));
            value
        };
        partial.iter().enumerate().map(load).collect()
    }

    fn conclude(&self, pass: &Pass, group: Value<'a>, partial: &[Value<'a>]) {
        let Some(element) = pass.last else {
            return partial.iter().enumerate().for_each(|(target, value)| self.store(target, group, *value));
        };
        let mut result = partial[partial.len() - 1];
        if pass.operation == Mean {
            result = result / self.parameter(Slot::Divisor, Type::F64);
        }
        self.store(0, group, functions::cast(result, element.into()));
    }
}
