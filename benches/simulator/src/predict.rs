//! Predicts a compute-bound kernel's time over partitions of one GPU, from its measured time on one.

use clap::ValueEnum;
use warpbox_sched::fleet::Policy;

use crate::driver::{Split, simulate};
use crate::machine::{CALL, Fabric, HANDOVER, INSTRUCTIONS_PER_SECOND, ISSUE, LAUNCH, Machine};
use crate::program::Program;
use crate::report::table;

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Kernel {
    Matmul,
    Convolution,
    Nbody,
}

impl Kernel {
    fn program(self, instructions: u64) -> Program {
        let mut p = Program::default();
        let output = match self {
            Self::Matmul => {
                let size = 4096 * 4096 * 4;
                let a = p.input(size);
                let b = p.input(size);
                let c = p.zeros(size);
                p.launch("matmul", 4096, instructions).reads(a).reads_all(b).writes(c);
                c
            }
            Self::Convolution => {
                let size = 8192 * 8192 * 4;
                let image = p.input(size);
                let filter = p.input(17 * 17 * 4);
                let out = p.zeros(size);
                p.launch("convolution", 8192, instructions)
                    .reads_around(image, 8)
                    .reads_all(filter)
                    .writes(out);
                out
            }
            Self::Nbody => {
                let bodies = p.input(16 << 17);
                let pulls = p.zeros(12 << 17);
                p.launch("n-body", 512, instructions).reads_all(bodies).writes(pulls);
                pulls
            }
        };
        p.outputs.push(output);
        p
    }
}

/// `unsplit` is in seconds, from the launch until it is known to be done, with data resident.
pub fn print(kernel: Kernel, unsplit: f64, partitions: &[u8]) {
    let work = unsplit - (CALL + ISSUE + LAUNCH + HANDOVER);
    let program = kernel.program((work * INSTRUCTIONS_PER_SECOND) as u64);
    let run = |devices: u8| {
        let machine = Machine { devices: devices.into(), fabric: Fabric::Partitions, is_unequal: false };
        simulate(&program, machine, Policy::default(), Split::Always)
    };
    let one = run(1);
    let row = |count: &u8| {
        let times = run(*count);
        vec![
            count.to_string(),
            format!("{:.3}", times.resident * 1e3),
            format!("{:.2}×", one.resident / times.resident),
            format!("{:.3}", times.whole * 1e3),
        ]
    };
    table(
        &format!("{kernel:?} split over partitions, each as fast as the one measured"),
        ["Partitions", "Data resident, ms", "Speedup", "First upload to last read, ms"]
            .map(String::from)
            .into(),
        [1].iter().chain(partitions).map(row).collect(),
    );
}
