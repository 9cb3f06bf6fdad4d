//! B&S: prices 24 independent arrays of call options. It stresses balance.

use crate::check::sample;
use crate::grids::black_scholes::{TOLERANCE, prices};
use crate::plan::args;
use crate::random::Random;
use crate::{Check, Plan, Shape, Size, Stream};

pub fn plan(size: Size) -> Plan {
    let n = size.pick(1 << 21, 256);
    let mut plan = Plan::default();
    let mut random = Random::new();
    let mut results = Vec::new();
    for stream in (0..24).map(|part| Stream::of(part, 0)) {
        let spot = random.values(n, |u| 59.5 + f64::from(u));
        let wanted = sample(size, n, |i| prices([spot[i], 60.0, 1.0, 0.08, 0.3])[0]);
        let spot = plan.upload(stream, spot);
        let call = plan.array::<f64>(n);
        plan.launch(stream, "price_calls", Shape::line(n), args![n, spot, call]);
        results.push((stream, Check::of::<f64>("call", call, TOLERANCE, wanted)));
    }
    for (stream, check) in results {
        plan.download(stream, check);
    }
    plan
}
