//! Markdown tables of the scheduling workloads' simulated times.

use warpbox_sched::fleet::Policy;

use crate::driver::{Split, Times, simulate};
use crate::machine::{Fabric, Machine};
use crate::workloads;

const MACHINES: [(&str, Fabric, bool); 3] = [
    ("PCIe", Fabric::Pcie, false),
    ("NVLink", Fabric::NvLink, false),
    ("NVLink, unequal speeds", Fabric::NvLink, true),
];
const SCALES: [usize; 7] = [1, 2, 4, 8, 16, 32, 64];
const CELLS: &str = "ms from first upload to last read / with data resident";

pub fn table(title: &str, header: Vec<String>, rows: Vec<Vec<String>>) {
    println!("### Simulated: {title}\n");
    let rule = vec!["---".to_owned(); header.len()];
    for row in [header, rule].iter().chain(&rows) {
        println!("| {} |", row.join(" | "));
    }
    println!();
}

/// The workloads' times in each column, and then their geometric means.
fn measure(columns: &[(Machine, Policy)]) -> Vec<(&'static str, Vec<Times>)> {
    let row = |(name, program)| {
        (
            name,
            columns
                .iter()
                .map(|&(machine, policy)| simulate(&program, machine, policy, Split::Auto))
                .collect(),
        )
    };
    let mut rows: Vec<(&str, Vec<Times>)> = workloads::all().map(row).into();
    let mean = |column: usize, pick: fn(Times) -> f64| {
        (rows.iter().map(|(_, times)| pick(times[column]).ln()).sum::<f64>() / rows.len() as f64).exp()
    };
    let means = (0..columns.len()).map(|column| Times {
        whole: mean(column, |times| times.whole),
        resident: mean(column, |times| times.resident),
    });
    rows.push(("Geometric mean", means.collect()));
    rows
}

fn cells(name: &str, times: &[Times]) -> Vec<String> {
    let cell = |times: &Times| format!("{:.2} / {:.2}", times.whole * 1e3, times.resident * 1e3);
    [name.to_owned()].into_iter().chain(times.iter().map(cell)).collect()
}

pub fn policies(devices: usize) {
    let default =
        Policy::ALL.iter().position(|(_, policy)| *policy == Policy::default()).expect("it is one of all");
    for (title, fabric, is_unequal) in MACHINES {
        let columns = Policy::ALL.map(|(_, policy)| (Machine { devices, fabric, is_unequal }, policy));
        let row = |(name, times): (&str, Vec<Times>)| {
            let excess = |pick: fn(&Times) -> f64| {
                let others = times.iter().enumerate().filter(|(column, _)| *column != default);
                100.0
                    * (pick(&times[default]) / others.map(|(_, times)| pick(times)).fold(f64::MAX, f64::min)
                        - 1.0)
            };
            let verdict =
                format!("{:+.1}% / {:+.1}%", excess(|times| times.whole), excess(|times| times.resident));
            [cells(name, &times), vec![verdict]].concat()
        };
        let header =
            [&["Workload"][..], &Policy::ALL.map(|(name, _)| name), &["Default against the best other"]]
                .concat();
        table(
            &format!("{devices} GPUs, {title} ({CELLS})"),
            header.into_iter().map(String::from).collect(),
            measure(&columns).into_iter().map(row).collect(),
        );
    }
}

pub fn scaling() {
    for (title, fabric, is_unequal) in MACHINES {
        let columns = SCALES.map(|devices| (Machine { devices, fabric, is_unequal }, Policy::default()));
        table(
            &format!("the default policy by number of GPUs, {title} ({CELLS})"),
            ["Workload".to_owned()].into_iter().chain(SCALES.map(|devices| devices.to_string())).collect(),
            measure(&columns).iter().map(|(name, times)| cells(name, times)).collect(),
        );
    }
}
