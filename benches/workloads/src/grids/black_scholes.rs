//! Prices European options, which share no data.

use std::f64::consts::TAU;

use super::Threads;
use crate::check::{Tolerance, sample};
use crate::plan::args;
use crate::random::Random;
use crate::{Array, Check, Plan, Shape, Size, Stream};

pub const TOLERANCE: Tolerance = Tolerance::absolute(1e-9);

/// The least value and the spread of the spot, strike, time, rate and volatility.
const RANGES: [(f64, f64); 5] = [(10.0, 90.0), (10.0, 90.0), (0.25, 1.0), (0.0, 0.1), (0.1, 0.4)];

fn options(size: Size) -> [Vec<f64>; 5] {
    let mut random = Random::new();
    RANGES.map(|(least, spread)| random.values(size.pick(1 << 24, 4096), |u| least + spread * f64::from(u)))
}

pub fn plan(size: Size, threads: Threads) -> Plan {
    let options = options(size);
    let mut plan = Plan::default();
    let n = options[0].len();
    let kernel = threads.choose(size, ("black_scholes", Shape::line(n)), "black_scholes_stride");
    let arrays = [(); 7].map(|()| plan.array::<f64>(n));
    let checks = price(&mut plan, size, Stream::MAIN, kernel, options, arrays);
    for check in checks {
        plan.download(Stream::MAIN, check);
    }
    plan
}

/// The same options, paged by hand: batches take turns at two sets of arrays, each with its stream, so
/// one set is filled while the other is priced and read.
pub fn pipeline(size: Size) -> Plan {
    const BATCHES: usize = 16;
    let options = options(size);
    let mut plan = Plan::default();
    let n = options[0].len() / BATCHES;
    let sets = [(); 2].map(|()| [(); 7].map(|()| plan.array::<f64>(n)));
    let mut unread = Vec::new();
    for batch in 0..BATCHES {
        let stream = Stream::of(0, batch % 2);
        let kernel = ("black_scholes", Shape::line(n));
        let options = options.each_ref().map(|values| values[batch * n..][..n].to_vec());
        let checks = price(&mut plan, size, stream, kernel, options, sets[batch % 2]);
        // Reading into pageable memory blocks the host, so it comes after the next batch has started.
        for (stream, check) in unread.drain(..) {
            plan.download(stream, check);
        }
        unread.extend(checks.map(|check| (stream, check)));
    }
    for (stream, check) in unread {
        plan.download(stream, check);
    }
    plan
}

/// Uploads and prices some options, and returns the checks of their calls and puts.
fn price(
    plan: &mut Plan,
    size: Size,
    on: Stream,
    (kernel, shape): (&'static str, Shape),
    options: [Vec<f64>; 5],
    arrays: [Array; 7],
) -> [Check; 2] {
    let n = options[0].len();
    let [spot, strike, time, rate, volatility, call, put] = arrays;
    let checks = [("call", call, 0), ("put", put, 1)].map(|(name, array, which)| {
        let wanted = sample(size, n, |i| prices(options.each_ref().map(|values| values[i]))[which]);
        Check::of::<f64>(name, array, TOLERANCE, wanted)
    });
    for (array, values) in arrays.into_iter().zip(options) {
        plan.upload_to(on, array, values);
    }
    plan.launch(on, kernel, shape, args![n, spot, strike, time, rate, volatility, call, put]);
    checks
}

/// Of the call and the put.
pub fn prices([spot, strike, time, rate, volatility]: [f64; 5]) -> [f64; 2] {
    let spread = volatility * time.sqrt();
    let discounted = strike * (-rate * time).exp();
    let d = ((spot / strike).ln() + (rate + volatility * volatility / 2.0) * time) / spread;
    let call = spot * normal_cdf(d) - discounted * normal_cdf(d - spread);
    [call, call - spot + discounted]
}

/// By the series 1/2 + φ(x)(x + x³/3 + x⁵/15 + …). Beyond 9 deviations the tail is under 10⁻¹⁸.
fn normal_cdf(x: f64) -> f64 {
    let x = x.clamp(-9.0, 9.0);
    let (sum, _) =
        (1..200).fold((0.0, x), |(sum, term), k| (sum + term, term * x * x / f64::from(2 * k + 1)));
    0.5 + sum * (-x * x / 2.0).exp() / TAU.sqrt()
}
