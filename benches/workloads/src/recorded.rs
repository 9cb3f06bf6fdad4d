//! The workload `tiny` as a recorded plan, which takes its buffer as an input.

use std::time::Instant;

use warpbox::{Buffer, Module, Plan, Shape};
use workloads::{Size, TINY_REPEATS};

use crate::Result;

const COUNTERS: u32 = 256;
const LAUNCHES: u8 = 100;

/// Does a round for each line of input. Each run of the plan takes the next of so many buffers.
pub fn bench(buffer_count: usize) -> Result<()> {
    let module = Module::from_ptx(workloads::plan("tiny", Size::Test)?.ptx())?;
    let add_constant = module.kernel("add_constant")?;
    let amounts = (1..=LAUNCHES).map(f32::from);
    let added: f32 = amounts.clone().sum();
    let plan = Plan::record(|inputs| {
        let counters = inputs.buffer::<f32>(COUNTERS.into())?;
        for amount in amounts {
            add_constant.launch(Shape::covering(COUNTERS), (COUNTERS, amount, &counters))?;
        }
        Ok(())
    })?;
    let buffers = (0..buffer_count).map(|_| Buffer::<f32>::zeroed(COUNTERS.into()));
    let buffers = buffers.collect::<warpbox::Result<Vec<_>>>()?;
    let mut turns = (0..buffer_count).cycle();
    println!("ready");
    for line in std::io::stdin().lines() {
        line?;
        let order: Vec<usize> = turns.by_ref().take(TINY_REPEATS).collect();
        for &index in &order {
            buffers[index].fill(0.0)?;
        }
        let mut totals = vec![0.0; buffer_count];
        warpbox::synchronize()?;
        let start = Instant::now();
        for index in order {
            plan.run((&buffers[index],))?;
            totals[index] += added;
            let counter = buffers[index].read(..1)?[0];
            if counter != totals[index] {
                return Err(format!("a counter is {counter}, not {}", totals[index]).into());
            }
        }
        println!("{}", start.elapsed().as_secs_f64());
    }
    Ok(())
}
