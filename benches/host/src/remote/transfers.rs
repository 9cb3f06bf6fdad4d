//! Uploads a payload, copies it with a kernel, and reads the copy back.

use std::time::Instant;

use anyhow::{Result, ensure};
use pollster::block_on;
use warpbox_runtime::{Compression, Kernel, Limits, Runtime, Shape, Tenant};

use super::proxy::{Proxy, Shaping};
use super::{Arguments, LINKS, Lender, Round, payloads, side_by_side};
use crate::sample::Sample;

const ROUNDS: usize = 10;
/// In the short form, a row has fewer rounds if they would take longer than this uncompressed.
const SLOW_SECONDS: f64 = 36.0;
const FAST_SECONDS: f64 = 4.0;
const COPY: &str = ".version 7.0\n.target sm_70\n.address_size 64
.visible .entry copy(.param .u64 from, .param .u64 to) {
    .reg .b32 %r<4>; .reg .b64 %d<4>;
    ld.param.u64 %d0, [from]; ld.param.u64 %d1, [to];
    mov.u32 %r0, %ctaid.x; mov.u32 %r1, %tid.x; mad.lo.u32 %r0, %r0, 256, %r1;
    mad.wide.u32 %d0, %r0, 16, %d0; mad.wide.u32 %d1, %r0, 16, %d1;
    ld.global.v2.u64 {%d2, %d3}, [%d0]; st.global.v2.u64 [%d1], {%d2, %d3};
    ret;
}";

struct Contender {
    runtime: Runtime,
    tenant: Tenant,
    copy: Kernel,
    _proxy: Proxy,
}

impl Contender {
    fn new(lender: &Lender, link: Shaping, compression: Compression, payload: &[u8]) -> Result<Self> {
        let (runtime, proxy) = lender.borrow(link, compression)?;
        let tenant = runtime.tenant(Limits::default());
        let copy = block_on(async { tenant.module_from_ptx("copy.ptx", COPY).await?.kernel("copy").await })?;
        let contender = Self { runtime, tenant, copy, _proxy: proxy };
        // A first round loads the kernel.
        contender.round(&payload[..1 << 20])?;
        Ok(contender)
    }

    fn round(&self, payload: &[u8]) -> Result<Round> {
        let size = payload.len() as u64;
        let before = self.runtime.stats();
        let start = Instant::now();
        let copy = block_on(async {
            let from = self.tenant.buffer_from_bytes(payload).await?;
            let to = self.tenant.zeroed(size).await?;
            let shape = Shape { grid: [(size / 4096) as u32, 1, 1], block: [256, 1, 1], shared_bytes: 0 };
            self.copy.launch(shape, &[(&from).into(), (&to).into()]).await?;
            to.read(0, size).await
        })?;
        let seconds = start.elapsed().as_secs_f64();
        let after = self.runtime.stats();
        ensure!(copy == payload, "the payload came back changed");
        Ok(Round::new(seconds, &before, &after))
    }
}

struct Row<'a> {
    link: Shaping,
    kind: &'a str,
    payload: &'a [u8],
}

fn modes(arguments: &Arguments) -> &'static [Compression] {
    let all = &[Compression::Auto, Compression::Off, Compression::Zstd, Compression::Lz4];
    if arguments.full { all } else { &all[..3] }
}

fn print_head(arguments: &Arguments) {
    let modes: String = modes(arguments).iter().map(|mode| format!(" `{mode}` | Its wire MiB |")).collect();
    let head = format!(
        "| Mbit/s | Payload | MiB | Rounds |{modes} Round trips | Speed, `auto` over `off` | zstd 3 ratio \
         | `auto` over link × that, latency aside |"
    );
    println!("\n{head}\n{}|", "|---".repeat(head.matches('|').count() - 1));
}

impl Row<'_> {
    fn title(&self) -> String {
        format!("{} | {} | {} |", self.link.megabits, self.kind, self.payload.len() >> 20)
    }

    fn rounds(&self, arguments: &Arguments, seconds: f64) -> usize {
        let each = 2.0 * self.payload.len() as f64 / self.link.bytes_per_second();
        if arguments.full { ROUNDS } else { ROUNDS.min((seconds / each) as usize) }
    }

    /// `results` has the rounds of each mode.
    fn text(&self, results: &[Vec<Round>]) -> Result<String> {
        let time =
            |rounds: &[Round]| Sample::of(&mut rounds.iter().map(|round| round.seconds).collect::<Vec<_>>());
        let mut text = format!("| {} {} |", self.title(), results[0].len());
        for rounds in results {
            let wire = rounds.iter().map(|round| round.wire_bytes).sum::<u64>() as f64 / rounds.len() as f64;
            text += &format!(
                " {:.1} | {:.2} |",
                time(rounds).map(|seconds| seconds * 1e3),
                wire / f64::from(1 << 20)
            );
        }
        let size = self.payload.len() as f64;
        let auto = time(&results[0]).median();
        let round_trips = results[0][0].round_trips;
        let ratio = size / zstd::bulk::compress(self.payload, 3)?.len() as f64;
        // Later waits overlap the transfer, so they are not taken off.
        let latency = self.link.round_trip.as_secs_f64();
        let share = 2.0 * size / (auto - latency) / (self.link.bytes_per_second() * ratio);
        Ok(format!(
            "{text} {round_trips} | {:.3} | {ratio:.3} | {share:.3} |",
            time(&results[1]).median() / auto
        ))
    }
}

/// The rows of one size, or of several, run side by side unless some are picked out.
fn table(
    arguments: &Arguments,
    links: &[Shaping],
    seconds: f64,
    groups: &[&[usize]],
    measure: impl Fn(&Row, usize) -> Result<Vec<Vec<Round>>> + Sync,
) -> Result<()> {
    print_head(arguments);
    for sizes in groups {
        let mut rows = Vec::new();
        for (link, size) in links.iter().flat_map(|link| sizes.iter().map(move |size| (*link, size << 20))) {
            rows.extend(payloads::KINDS.map(|kind| (link, kind, size)));
        }
        let run = |&(link, kind, size): &(Shaping, &str, usize)| {
            let zeros = vec![0; size];
            let blank = Row { link, kind, payload: &zeros };
            let rounds = blank.rounds(arguments, seconds);
            if rounds == 0 || arguments.only.as_ref().is_some_and(|only| !blank.title().starts_with(only)) {
                return Ok(String::new());
            }
            let row = Row { payload: &payloads::make(kind, size), ..blank };
            Ok(row.text(&measure(&row, rounds)?)? + "\n")
        };
        if arguments.only.is_some() {
            for row in &rows {
                print!("{}", run(row)?);
            }
        } else {
            print!("{}", side_by_side(&rows, run)?.concat());
        }
    }
    Ok(())
}

/// Each mode has a link of its own, and all run at once.
pub fn slow(lender: &Lender, arguments: &Arguments) -> Result<()> {
    let sizes: &[usize] = if arguments.full { &[1, 10, 100] } else { &[1, 10] };
    table(arguments, &LINKS[..2], SLOW_SECONDS, &[sizes], |row, rounds| {
        side_by_side(modes(arguments), |mode| {
            let contender = Contender::new(lender, row.link, *mode, row.payload)?;
            (0..rounds).map(|_| contender.round(row.payload)).collect()
        })
    })
}

/// The modes take turns.
pub fn fast(lender: &Lender, arguments: &Arguments) -> Result<()> {
    table(arguments, &LINKS[2..], FAST_SECONDS, &[&[1], &[10], &[100]], |row, rounds| {
        let contenders =
            modes(arguments).iter().map(|mode| Contender::new(lender, row.link, *mode, row.payload));
        let contenders = contenders.collect::<Result<Vec<_>>>()?;
        let mut results = vec![Vec::new(); contenders.len()];
        for _ in 0..rounds {
            for (contender, results) in contenders.iter().zip(&mut results) {
                results.push(contender.round(row.payload)?);
            }
        }
        Ok(results)
    })
}
