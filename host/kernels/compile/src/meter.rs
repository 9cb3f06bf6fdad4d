//! Charges a job's owner for the memory that the PTX front end asks for.

use std::cell::{Cell, RefCell};

use warpbox_ptx::Meter;

use crate::{Charge, Job, Result};

/// The owner is asked for at least this much at a time, which is about a hundred statements. So its locks cost
/// nothing beside the work, and an abandoned job still stops within a fraction of a millisecond.
const STEP_BYTES: u64 = 16 << 10;

struct JobMeter {
    job: Job,
    charge: RefCell<Charge>,
    /// The part of the charge that has been granted.
    granted: Cell<u64>,
}

impl Meter for JobMeter {
    fn grant(&self, bytes: usize) -> bool {
        let granted = self.granted.get().saturating_add(bytes as u64);
        self.granted.set(granted);
        let mut charge = self.charge.borrow_mut();
        let lacking = granted.saturating_sub(charge.bytes());
        lacking == 0 || self.job.add_to(&mut charge, lacking.max(STEP_BYTES)).is_ok()
    }
}

/// Runs `work` with a meter for the current job, and returns its result with the charge for all that it asked
/// for. If the meter refused anything, the result is dropped, and the error says why.
pub fn metered<T>(work: impl FnOnce(&dyn Meter) -> T) -> Result<(T, Charge)> {
    let job = Job::current();
    job.take_turn()?;
    let charge = RefCell::new(Charge::new(job.owner().clone()));
    let meter = JobMeter { job, charge, granted: Cell::new(0) };
    let result = work(&meter);
    meter.job.check()?;
    let mut charge = meter.charge.into_inner();
    charge.resize(meter.granted.get())?;
    Ok((result, charge))
}
