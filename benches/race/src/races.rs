//! Who races whom, and the tables that result.

use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{Context, Result};
use workloads::{Round, TINY_REPEATS};

use crate::driver::{Gpu, Partition};
use crate::guest::Guest;
use crate::native::{Loaded, Style};
use crate::sample::{Entry, Sample, reported, resident, settle, whole};
use crate::table::{self, geometric_mean, milliseconds, percent, ratio, share, times};

pub struct Track {
    pub gpu: Gpu,
    /// The workloads' guest.
    pub wasm: PathBuf,
}

/// One workload on one set of devices: ours, the baseline that it is judged by, and others for context.
struct Row<'a> {
    name: &'a str,
    ours: Sample,
    baseline: Sample,
    others: Vec<Sample>,
}

/// With a last line for the geometric mean.
fn print_shares(title: &str, headings: &str, rows: &[Row]) {
    let cells = |row: &Row| {
        let Row { ours, baseline, .. } = *row;
        let first = [row.name.into(), milliseconds(ours), milliseconds(baseline), share(ours, baseline)];
        first.into_iter().chain(row.others.iter().copied().map(milliseconds)).collect()
    };
    let mut lines: Vec<Vec<String>> = rows.iter().map(cells).collect();
    if rows.len() > 1 {
        let mut last = vec![String::new(); lines[0].len()];
        last[0] = "Geometric mean".into();
        last[3] = percent(geometric_mean(rows.iter().map(|row| ratio(row.baseline, row.ours))));
        lines.push(last);
    }
    table::print(title, headings, &lines);
}

fn native(name: &str, loaded: &Rc<Loaded>, style: Style, partitions: Option<&[Partition]>) -> Entry {
    let baseline =
        partitions.context("no partitions").and_then(|partitions| loaded.baseline(style, partitions));
    Entry::new(format!("{name}, native"), baseline)
}

/// No partitions: the whole GPU.
const UNDIVIDED: Option<&[Partition]> = Some(&[]);

impl Track {
    /// A guest for each set of flags, warmed up by rounds of one kind, and what `meanwhile` makes while they start.
    fn guests<const N: usize, T>(
        &self,
        name: &str,
        flags: [&str; N],
        warm_up: Round,
        meanwhile: impl FnOnce() -> T,
    ) -> ([Entry; N], T) {
        eprintln!("racing {name}");
        let started = flags.map(|flags| {
            (format!("{name}, {flags}"), Guest::start(&self.wasm, &format!("{name} bench"), flags))
        });
        let made = meanwhile();
        let mut guests = started.map(|(label, guest)| Entry::new(label, guest));
        settle(&mut guests, warm_up);
        (guests, made)
    }

    /// Programs of many launches against their hand-made schedules, on one GPU and on four partitions.
    pub fn graphs(&self, names: &[&str]) {
        if names.is_empty() {
            return;
        }
        let quarters = reported("four partitions", self.gpu.partitions(4));
        let mut tables = [const { Vec::new() }; 4];
        for name in names {
            if let Some(rows) = reported(name, self.graph(name, quarters.as_deref())) {
                for (table, row) in tables.iter_mut().zip(rows) {
                    table.push(row);
                }
            }
        }
        let size = quarters.map_or(String::new(), |all| format!(" of {} SMs", all[0].multiprocessors));
        let four = format!("four partitions{size}");
        let headings = "Workload | Warpbox | Hand-scheduled | Share";
        print_shares("Data resident, one GPU", headings, &tables[0]);
        print_shares(&format!("Data resident, {four}"), headings, &tables[1]);
        let headings = "Workload | Warpbox | Hand-scheduled, pageable | Share | Hand-scheduled, pinned";
        print_shares("First upload to last read, one GPU", &format!("{headings} | Serial"), &tables[2]);
        print_shares(&format!("First upload to last read, {four}"), headings, &tables[3]);
        println!(
            "\nPartitions share memory bandwidth. Each has its own arrays, in the baseline too. For img, hits and \
             dl the baseline uses only one."
        );
    }

    /// A row for each table of [`graphs`](Self::graphs).
    fn graph<'a>(&self, name: &'a str, quarters: Option<&[Partition]>) -> Result<[Row<'a>; 4]> {
        let ([mut one, mut four], loaded) =
            self.guests(name, ["--device cuda:0", "--device cuda:0/4"], Round::Resident, || {
                Loaded::new(&self.gpu, name, 4)
            });
        let loaded = loaded?;
        let [mut pageable, mut pinned, mut serial] = [Style::Pageable, Style::Pinned, Style::Serial]
            .map(|style| native(name, &loaded, style, UNDIVIDED));
        let [mut pageable_four, mut pinned_four] =
            [Style::Pageable, Style::Pinned].map(|style| native(name, &loaded, style, quarters));
        let row = |samples: &[Sample]| Row {
            name,
            ours: samples[0],
            baseline: samples[1],
            others: samples[2..].into(),
        };
        Ok([
            row(&resident([&mut one, &mut pinned])),
            row(&resident([&mut four, &mut pinned_four])),
            row(&whole([&mut one, &mut pageable, &mut pinned, &mut serial])),
            row(&whole([&mut four, &mut pageable_four, &mut pinned_four])),
        ])
    }

    /// One launch split over partitions, against the same on one of them.
    pub fn splits(&self, names: &[&str]) {
        let flags = [
            "--device cuda:0/2 --split never",
            "--device cuda:0/2 --split always",
            "--device cuda:0/4 --split never",
            "--device cuda:0/4 --split always",
        ];
        let row = |&name: &&str| {
            let (mut guests, ()) = self.guests(name, flags, Round::Resident, || ());
            let [half, halves, quarter, quarters] = resident(guests.each_mut());
            let cells = [(half, halves), (quarter, quarters)]
                .map(|(one, all)| [milliseconds(one), milliseconds(all), times(ratio(one, all))]);
            [&[name.into()], cells.as_flattened()].concat()
        };
        table::print(
            "One launch split over partitions, data resident",
            "Workload | One of two | Both | Speedup | One of four | All four | Speedup",
            &names.iter().map(row).collect::<Vec<_>>(),
        );
    }

    /// One launch with twice as much data as its device holds, against batches paged by hand.
    pub fn paging(&self) -> Result<()> {
        let name = "black-scholes";
        let loaded = Loaded::new(&self.gpu, "black-scholes-pipeline", 1)?;
        let cap = loaded.transferred_bytes() / 2;
        let capped = format!("--device cuda:0,memory={}KiB", cap >> 10);
        let ([mut capped, mut roomy], ()) =
            self.guests(name, [&capped, "--device cuda:0"], Round::Whole, || ());
        let [mut pageable, mut pinned] =
            [Style::Pageable, Style::Pinned].map(|style| native(name, &loaded, style, UNDIVIDED));
        let [ours, roomy, pageable, pinned] = whole([&mut capped, &mut roomy, &mut pageable, &mut pinned]);
        let rows =
            [("From pageable memory", pageable), ("From pinned memory", pinned)].map(|(from, pipeline)| {
                vec![
                    from.into(),
                    milliseconds(ours),
                    milliseconds(pipeline),
                    share(ours, pipeline),
                    milliseconds(roomy),
                ]
            });
        table::print(
            &format!("Black-Scholes in {} MiB, half of its data, first upload to last read", cap >> 20),
            "Pipeline | Warpbox | Double-buffered pipeline | Share | Warpbox with no cap",
            &rows,
        );
        Ok(())
    }

    /// A recurring sequence of tiny launches, as it is and as a recorded plan, against one native stream.
    pub fn tiny(&self) -> Result<()> {
        let ways = [
            ("An unchanged guest", "tiny bench"),
            ("A plan, with the same buffer", "tiny recorded 1"),
            ("A plan, with two buffers in turn", "tiny recorded 2"),
            ("A plan, with a new buffer each time", "tiny recorded 8192"),
        ];
        let started = ways.map(|(label, args)| (label, Guest::start(&self.wasm, args, "--device cuda:0")));
        let loaded = Loaded::new(&self.gpu, "tiny", 1)?;
        let mut guests = started.map(|(label, guest)| Entry::new(label.into(), guest));
        settle(&mut guests, Round::Resident);
        let mut stream = native("tiny", &loaded, Style::Pinned, UNDIVIDED);
        let per_repeat =
            |sample: Sample| sample.map(|quartiles| quartiles.map(|seconds| seconds / TINY_REPEATS as f64));
        let mut rows = Vec::new();
        for ((label, _), guest) in ways.into_iter().zip(&mut guests) {
            let [ours, theirs] = resident([guest, &mut stream]).map(per_repeat);
            rows.push(vec![
                label.into(),
                milliseconds(ours),
                milliseconds(theirs),
                times(ratio(ours, theirs)),
            ]);
        }
        table::print(
            "A recurring sequence of 100 tiny launches and a read",
            "Guest | Warpbox | Native stream | Time against the stream's",
            &rows,
        );
        Ok(())
    }
}
