//! Chooses between a function and its twin on the GPU, and compares their results.

mod choice;
mod compare;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use warpbox_runner::Pace;
use warpbox_runtime::{Code, Result};

use self::choice::{Case, Choice, Record};
pub use self::compare::Tolerance;
use crate::{Array, Arrays};

const MAX_NAME: usize = 256;
/// The most cases of one tenant's functions. At that, all are forgotten.
const MAX_CASES: usize = 8192;
/// The most calls that have begun and not finished. Beyond it, the oldest is taken to have failed.
const MAX_OPEN: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Cpu,
    Gpu,
}

#[derive(Clone, Copy, Debug)]
pub struct Call {
    pub size: u64,
    pub upload_bytes: u64,
    pub download_bytes: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct Plan {
    pub side: Side,
    pub ticket: u64,
    pub repeats: u32,
}

/// The scope that it is in, and its name.
type Function = (u64, String);

/// What one tenant's calls have cost.
#[derive(Default)]
pub struct Costs(Mutex<Known>);

#[derive(Default)]
struct Known {
    functions: HashMap<Function, BTreeMap<Case, Record>>,
    cases: usize,
}

struct Open {
    ticket: u64,
    function: Function,
    call: Call,
    choice: Choice,
    start: Instant,
}

/// The calls of one sequential program.
pub struct Calls {
    costs: Arc<Costs>,
    scope: u64,
    /// With the last ticket.
    open: Mutex<(Vec<Open>, u64)>,
}

fn check_name(name: &str) -> Result<()> {
    if name.len() <= MAX_NAME {
        return Ok(());
    }
    let message = format!(
        "the function's name has {} bytes, and the most is {MAX_NAME}; use a shorter one",
        name.len()
    );
    Err(Code::InvalidArgument.because(message))
}

impl Costs {
    fn choose(&self, function: &Function, call: Call, is_accelerated: bool) -> Choice {
        let known = &mut *self.0.lock();
        if known.cases >= MAX_CASES {
            *known = Known::default();
        }
        let cases = known.functions.entry(function.clone()).or_default();
        if !cases.contains_key(&Case::of(call)) {
            cases.insert(Case::of(call), Record::new(call, cases, is_accelerated));
            known.cases += 1;
        }
        cases.get_mut(&Case::of(call)).expect("it has just been found or made").choose(call.size)
    }
}

impl Calls {
    /// Programs with the same `scope` mean the same function by a name.
    pub fn new(costs: Arc<Costs>, scope: u64) -> Self {
        Self { costs, scope, open: Mutex::default() }
    }

    pub async fn begin(&self, arrays: &Arrays, name: &str, call: Call, inputs: &[Array]) -> Result<Plan> {
        check_name(name)?;
        let function = (self.scope, name.to_owned());
        let choice = self.costs.choose(&function, call, arrays.is_accelerated);
        if choice.waits {
            arrays.settle(inputs).await?;
        }
        let (open, ticket) = &mut *self.open.lock();
        if open.len() >= MAX_OPEN {
            open.remove(0);
        }
        *ticket += 1;
        open.push(Open { ticket: *ticket, function, call, choice, start: Instant::now() });
        Ok(Plan { side: choice.side, ticket: *ticket, repeats: choice.repeats })
    }

    pub async fn finish(&self, arrays: &Arrays, ticket: u64, results: &[Array]) -> Result<()> {
        let found = {
            let (open, _) = &mut *self.open.lock();
            open.iter().rposition(|own| own.ticket == ticket).map(|place| open.remove(place))
        };
        let Some(Open { function, call, choice, start, .. }) = found.filter(|open| open.choice.waits) else {
            return arrays.evaluate(results).await;
        };
        arrays.settle(results).await?;
        let time = start.elapsed();
        let tab = Arc::default();
        for result in results {
            result.charge_reads_to(Arc::clone(&tab));
        }
        let mut known = self.costs.0.lock();
        if let Some(record) =
            known.functions.get_mut(&function).and_then(|cases| cases.get_mut(&Case::of(call)))
        {
            record.observe(choice, call.size, time, tab);
        }
        Ok(())
    }
}

impl Arrays {
    async fn settle(&self, arrays: &[Array]) -> Result<()> {
        self.evaluate(arrays).await?;
        let mut pace = Pace::default();
        for array in arrays {
            pace.step().await;
            self.runner.buffer(&array.whole()).await?.wait().await?;
        }
        Ok(())
    }
}
