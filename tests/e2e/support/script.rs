//! Random scripts of calls with faults, and three ways of running one that no program may tell apart.

use pollster::block_on;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use warpbox_runtime::{
    Arg, Buffer, Code, Descriptor, Error, Kernel, Number, Plan, Pointer, Recording, Runtime, Tenant,
    TypedArg, TypedPointer,
};

use super::rig::{shape, words};

/// `to[t] = 3 * to[t] + from[t] + addend`, after all threads have read.
pub const MIX: &str = ".version 8.0\n.target sm_80\n.address_size 64
    .entry k(.param .u64 from, .param .u64 to, .param .u32 addend) {
    .reg .b32 %t, %a, %b, %n; .reg .b64 %from, %to; mov.u32 %t, %tid.x; ld.param.u32 %n, [addend];
    ld.param.u64 %from, [from]; ld.param.u64 %to, [to]; mad.wide.u32 %from, %t, 4, %from; mad.wide.u32 %to, %t, 4, %to;
    ld.global.u32 %a, [%from]; ld.global.u32 %b, [%to]; bar.sync 0;
    mad.lo.u32 %b, %b, 3, %a; add.u32 %b, %b, %n; st.global.u32 [%to], %b; }";

const WORDS: u64 = 192;
const BUFFERS: usize = 4;
/// A script's slots are two inputs, a buffer that it always uses, and two temporaries.
const SLOTS: usize = 5;
const RUNS: usize = 6;

pub fn whole(target: &Buffer) -> TypedArg<'_> {
    TypedArg::Pointer(TypedPointer { pointer: Pointer { target, offset: 0 }, element: None })
}

pub fn number(value: i128) -> TypedArg<'static> {
    TypedArg::Number(Number::Integer(value))
}

#[derive(Clone, Copy)]
struct View {
    slot: usize,
    start: u64,
    length: u64,
}

impl View {
    fn of(self, slots: &[Buffer]) -> Buffer {
        slots[self.slot].slice(4 * self.start, 4 * self.length).unwrap()
    }
}

enum Call {
    Write(View, Vec<u32>),
    Fill(View, u32),
    Copy {
        to: View,
        from: View,
    },
    /// With no addend, it takes the run's number.
    Mix {
        to: View,
        from: View,
        threads: u32,
        addend: Option<u32>,
    },
}

fn random_call(random: &mut SmallRng) -> Call {
    let length = random.random_range(1..=32);
    let [to, from] = [(); 2].map(|()| View {
        slot: random.random_range(0..SLOTS),
        start: random.random_range(0..=WORDS - length),
        length,
    });
    match random.random_range(0..24) {
        0 => Call::Write(to, (0..length).map(|_| random.random()).collect()),
        1 | 2 => Call::Fill(to, random.random()),
        3 => Call::Copy { to, from },
        _ => {
            let threads = length as u32 + u32::from(random.random_ratio(1, 30));
            Call::Mix { to, from, threads, addend: random.random_bool(0.8).then(|| random.random()) }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Way {
    /// Another call follows each launch, so that no sequence forms.
    Singly,
    Recognised,
    Planned,
}

/// The words of a view, or the code and the cause of its error. Only a plan's errors have a note of their step.
type Seen = Result<Vec<u32>, (Code, String)>;

fn cause(error: Error) -> (Code, String) {
    (error.code(), error.message().split("\n = note: this is step").next().unwrap().into())
}

struct Script<'a> {
    tenant: &'a Tenant,
    mix: &'a Kernel,
    calls: Vec<Call>,
}

impl Script<'_> {
    fn zeros(&self) -> Buffer {
        block_on(self.tenant.zeroed(4 * WORDS)).unwrap()
    }

    fn record_call(&self, recording: &mut Recording, call: &Call, slots: &[Buffer], input: &Descriptor) {
        let recorded = match call {
            Call::Write(to, data) => recording.write(&to.of(slots), 0, bytemuck::cast_slice(data)),
            Call::Fill(to, word) => recording.fill(&to.of(slots), &word.to_le_bytes()),
            Call::Copy { to, from } => recording.copy(&to.of(slots), &from.of(slots)),
            Call::Mix { to, from, threads, addend } => {
                let [from, to] = [from, to].map(|view| view.of(slots));
                let addend = addend.map_or(Arg::Descriptor(input), Arg::U32);
                recording.launch(self.mix, shape(1, *threads), &[Arg::from(&from), Arg::from(&to), addend])
            }
        };
        recorded.unwrap();
    }

    fn record(&self, captured: &Buffer) -> Plan {
        let mut recording = self.tenant.record();
        let mut slots = Vec::from([(); 2].map(|()| recording.buffer_input(4 * WORDS, None).unwrap()));
        slots.push(captured.clone());
        slots.extend([(); 2].map(|()| recording.zeroed(4 * WORDS).unwrap()));
        let input = recording.number_input().unwrap();
        for call in &self.calls {
            self.record_call(&mut recording, call, &slots, &input);
        }
        recording.finish()
    }

    async fn make_call(&self, call: &Call, slots: &[Buffer], input: u32) -> warpbox_runtime::Result<()> {
        match call {
            Call::Write(to, data) => to.of(slots).write(0, bytemuck::cast_slice(data)).await,
            Call::Fill(to, word) => to.of(slots).fill(&word.to_le_bytes()).await,
            Call::Copy { to, from } => to.of(slots).copy_from(&from.of(slots)).await,
            Call::Mix { to, from, threads, addend } => {
                let [from, to] = [from, to].map(|view| view.of(slots));
                let args = [Arg::from(&from), Arg::from(&to), Arg::U32(addend.unwrap_or(input))];
                self.mix.launch(shape(1, *threads), &args).await
            }
        }
    }

    /// All that a program sees of several runs. The seed chooses their arguments, which are sometimes one buffer.
    fn observe(&self, way: Way, seed: u64) -> Vec<Seen> {
        let random = &mut SmallRng::seed_from_u64(seed);
        let buffers = [(); BUFFERS].map(|()| self.zeros());
        let unrelated = self.zeros();
        let plan = self.record(&buffers[0]);
        let mut seen = Vec::new();
        for _ in 0..RUNS {
            let [first, second] = [(); 2].map(|()| &buffers[random.random_range(0..BUFFERS)]);
            let input = random.random_range(0..3);
            if way == Way::Planned {
                block_on(plan.run(&[whole(first), whole(second), number(input.into())])).unwrap();
            } else {
                let slots = [first.clone(), second.clone(), buffers[0].clone(), self.zeros(), self.zeros()];
                for call in &self.calls {
                    block_on(self.make_call(call, &slots, input)).unwrap();
                    if way == Way::Singly {
                        block_on(unrelated.wait()).unwrap();
                    }
                }
            }
            // Some runs follow one another with no wait between them.
            if random.random_ratio(2, 3) {
                seen.extend(buffers.iter().flat_map(read_in_pieces));
            }
            if random.random() {
                block_on(first.fill(&[1])).unwrap();
            }
        }
        seen.extend(buffers.iter().flat_map(read_in_pieces));
        while block_on(self.tenant.synchronize()).is_err() {}
        seen
    }
}

fn read_in_pieces(buffer: &Buffer) -> impl Iterator<Item = Seen> {
    (0..4 * WORDS).step_by(64).map(|offset| words(&buffer.slice(offset, 64).unwrap()).map_err(cause))
}

/// What the scripts have put to the test.
#[derive(Debug, Default)]
pub struct Coverage {
    pub good_reads: usize,
    pub spoiled_reads: usize,
    pub recognised_launches: u64,
    pub planned_launches: u64,
}

impl Coverage {
    #[track_caller]
    pub fn check(&self) {
        let reads = self.good_reads.min(self.spoiled_reads);
        assert!(reads > 50 && self.recognised_launches.min(self.planned_launches) > 100, "{self:?}");
    }
}

/// Runs one random script in each way. `mix` is the tenant's kernel of [`MIX`], and nobody else uses the runtime.
pub fn compare_ways(runtime: &Runtime, tenant: &Tenant, mix: &Kernel, seed: u64, coverage: &mut Coverage) {
    let random = &mut SmallRng::seed_from_u64(seed);
    let length = [6, 40, 40, 150][random.random_range(0..4)];
    let script = Script { tenant, mix, calls: (0..length).map(|_| random_call(random)).collect() };
    let observe = |way| {
        let before = runtime.stats().batched_launches;
        let seen = script.observe(way, seed);
        (seen, runtime.stats().batched_launches - before)
    };
    let (wanted, batched) = observe(Way::Singly);
    assert_eq!(batched, 0, "seed {seed}");
    for (way, launches) in
        [(Way::Recognised, &mut coverage.recognised_launches), (Way::Planned, &mut coverage.planned_launches)]
    {
        let (seen, batched) = observe(way);
        for (place, (seen, wanted)) in seen.iter().zip(&wanted).enumerate() {
            assert_eq!(seen, wanted, "seed {seed}, {way:?}, read {place}");
        }
        *launches += batched;
    }
    coverage.good_reads += wanted.iter().filter(|seen| seen.is_ok()).count();
    coverage.spoiled_reads += wanted.iter().filter(|seen| seen.is_err()).count();
}
