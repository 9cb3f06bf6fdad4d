//! Three formulas, each as a plain Rust loop with an array expression for its twin.

use std::f64::consts::FRAC_1_SQRT_2;

use warpbox::offload::Data;
use warpbox::{Array, Result};

type Reals = Array<f64>;

/// The place that distances are measured from, in radians.
const LATITUDE: f64 = 0.7098;
const LONGITUDE: f64 = 1.2389;
/// In miles.
const EARTH_DIAMETER: f64 = 2.0 * 3959.0;

#[derive(Clone, Copy)]
pub enum Formula {
    BlackScholes,
    Haversine,
    CrimeIndex,
}

impl Formula {
    pub const ALL: [Self; 3] = [Self::BlackScholes, Self::Haversine, Self::CrimeIndex];

    /// It is also the name of its hand-written kernel.
    pub fn name(self) -> &'static str {
        ["black_scholes", "haversine", "crime_index"][self as usize]
    }

    pub fn inputs(self, len: usize) -> Vec<Vec<f64>> {
        let mut random = workloads::Random::new();
        let mut column =
            |&(low, width): &(f64, f64)| random.values(len, |unit| low + width * f64::from(unit));
        let ranges: &[_] = match self {
            Self::BlackScholes => &[(10.0, 90.0), (10.0, 90.0), (0.25, 1.0), (0.0, 0.1), (0.1, 0.4)],
            Self::Haversine => &[(-1.5, 3.0), (-3.0, 6.0)],
            Self::CrimeIndex => &[(0.0, 1e6), (0.0, 1.0), (0.0, 500.0)],
        };
        let mut columns: Vec<Vec<f64>> = ranges.iter().map(&mut column).collect();
        if let (Self::CrimeIndex, [people, adults, _]) = (self, &mut columns[..]) {
            for (share, all) in adults.iter_mut().zip(people) {
                *share *= *all;
            }
        }
        columns
    }

    /// From the program's memory to the program's memory. Gives the sum of the results' last elements.
    pub fn call(self, x: &[&[f64]]) -> f64 {
        let last = |data: Data<f64>| data[data.len() - 1];
        match self {
            Self::BlackScholes => {
                let (call, put) = black_scholes(x[0], x[1], x[2], x[3], x[4]);
                last(call) + last(put)
            }
            Self::Haversine => last(haversine(x[0], x[1])),
            Self::CrimeIndex => crime_index(x[0], x[1], x[2]),
        }
    }

    pub fn twin(self, x: &[Reals]) -> Result<Vec<Reals>> {
        let x = |index: usize| x[index].clone();
        Ok(match self {
            Self::BlackScholes => <[_; 2]>::from(black_scholes_twin(x(0), x(1), x(2), x(3), x(4))?).into(),
            Self::Haversine => vec![haversine_twin(x(0), x(1))?],
            Self::CrimeIndex => vec![crime_index_twin(x(0), x(1), x(2))?],
        })
    }
}

warpbox::offload! {
    #[twin(black_scholes_twin)]
    fn black_scholes(s: &[f64], k: &[f64], t: &[f64], r: &[f64], v: &[f64]) -> (Data<f64>, Data<f64>) {
        let normal = |x: f64| (1.0 + libm::erf(x * FRAC_1_SQRT_2)) * 0.5;
        let prices = s.iter().zip(k).zip(t).zip(r).zip(v).map(|((((s, k), t), r), v)| {
            let spread = v * t.sqrt();
            let discounted = k * (-r * t).exp();
            let d = ((s / k).ln() + (r + v * v * 0.5) * t) / spread;
            let call = s * normal(d) - discounted * normal(d - spread);
            (call, call - s + discounted)
        });
        let (calls, puts): (Vec<f64>, Vec<f64>) = prices.unzip();
        (calls.into(), puts.into())
    }

    #[twin(haversine_twin)]
    fn haversine(p: &[f64], q: &[f64]) -> Data<f64> {
        let miles = |(p, q): (&f64, &f64)| {
            let north = ((p - LATITUDE) * 0.5).sin();
            let east = ((q - LONGITUDE) * 0.5).sin();
            EARTH_DIAMETER * (north * north + LATITUDE.cos() * p.cos() * east * east).sqrt().asin()
        };
        p.iter().zip(q).map(miles).collect()
    }

    #[twin(crime_index_twin)]
    fn crime_index(people: &[f64], adults: &[f64], robberies: &[f64]) -> f64 {
        let index = |((&people, adults), robberies): ((&f64, &f64), &f64)| {
            let c = (if people > 5e5 { 0.0 } else { people } + 2.0 * adults - 2000.0 * robberies) * 1e-5;
            if c > 0.02 { 0.032 } else if c < 0.01 { 0.005 } else { c }
        };
        let (sum, done) = crime_index_of_pairs(people, adults, robberies);
        sum + people.iter().zip(adults).zip(robberies).skip(done).map(index).sum::<f64>()
    }
}

/// The sum for as many elements as vectors take, and their number. Branches on random data are many times slower.
#[cfg(target_arch = "wasm32")]
#[target_feature(enable = "simd128")]
fn crime_index_of_pairs(people: &[f64], adults: &[f64], robberies: &[f64]) -> (f64, usize) {
    use std::arch::wasm32::*;
    let [people, adults, robberies] = [people, adults, robberies].map(|column| column.as_chunks::<2>().0);
    let all = f64x2_splat;
    let pair = |[a, b]: [f64; 2]| f64x2(a, b);
    let mut sum = all(0.0);
    for ((people, adults), robberies) in people.iter().zip(adults).zip(robberies) {
        let people = v128_andnot(pair(*people), f64x2_gt(pair(*people), all(5e5)));
        let adults = pair(*adults);
        let c =
            f64x2_sub(f64x2_add(people, f64x2_add(adults, adults)), f64x2_mul(all(2000.0), pair(*robberies)));
        let c = f64x2_mul(c, all(1e-5));
        let raised = v128_bitselect(all(0.005), c, f64x2_lt(c, all(0.01)));
        sum = f64x2_add(sum, v128_bitselect(all(0.032), raised, f64x2_gt(c, all(0.02))));
    }
    (f64x2_extract_lane::<0>(sum) + f64x2_extract_lane::<1>(sum), 2 * people.len())
}

#[cfg(not(target_arch = "wasm32"))]
fn crime_index_of_pairs(_: &[f64], _: &[f64], _: &[f64]) -> (f64, usize) {
    (0.0, 0)
}

fn black_scholes_twin(s: Reals, k: Reals, t: Reals, r: Reals, v: Reals) -> Result<(Reals, Reals)> {
    let normal = |x: &Reals| (1.0 + (x * FRAC_1_SQRT_2).erf()) * 0.5;
    let spread = &v * t.sqrt();
    let discounted = &k * (-&r * &t).exp();
    let d = ((&s / &k).ln() + (&r + &v * &v * 0.5) * &t) / &spread;
    let call = &s * normal(&d) - &discounted * normal(&(&d - spread));
    let put = &call - s + discounted;
    Ok((call, put))
}

fn haversine_twin(p: Reals, q: Reals) -> Result<Reals> {
    let north = ((&p - LATITUDE) * 0.5).sin();
    let east = ((q - LONGITUDE) * 0.5).sin();
    Ok(EARTH_DIAMETER * (north.square() + LATITUDE.cos() * p.cos() * east.square()).sqrt().asin())
}

fn crime_index_twin(people: Reals, adults: Reals, robberies: Reals) -> Result<Reals> {
    let c = (people.gt(5e5).select(0.0, &people) + 2.0 * adults - 2000.0 * robberies) * 1e-5;
    Ok(c.gt(0.02).select(0.032, c.lt(0.01).select(0.005, &c)).sum(..))
}
