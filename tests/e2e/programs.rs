//! Random programs over overlapping views, with faults, against running them one call at a time.

use pollster::block_on;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use warpbox_runtime::{Arg, Buffer, Code};

use crate::support::rig::{Rig, each_variant, shape, words};

const WORDS: usize = 48;

/// `to[t] = 3 * to[t] + from[t]`, after all have read and after `rounds` of waiting.
const MIX: &str = ".version 8.0\n.target sm_80\n.address_size 64\n.entry k(.param .u64 from, .param .u64 to, .param .u32 rounds) {
    .reg .pred %p; .reg .b32 %t, %a, %b, %n; .reg .b64 %from, %to; mov.u32 %t, %tid.x; ld.param.u32 %n, [rounds];
    ld.param.u64 %from, [from]; ld.param.u64 %to, [to]; mad.wide.u32 %from, %t, 4, %from; mad.wide.u32 %to, %t, 4, %to;
    wait: ld.volatile.global.u32 %a, [%from]; sub.s32 %n, %n, 1; setp.gt.s32 %p, %n, 0; @%p bra wait;
    ld.global.u32 %b, [%to]; bar.sync 0; mad.lo.u32 %b, %b, 3, %a; st.global.u32 [%to], %b; }";

/// Each word's value, or `None` where it is spoiled.
type Model = Vec<Option<u32>>;

fn view(random: &mut SmallRng, buffers: &[Buffer], length: usize) -> (Buffer, std::ops::Range<usize>) {
    let which = random.random_range(0..buffers.len());
    let start = random.random_range(0..=WORDS - length);
    (
        buffers[which].slice(4 * start as u64, 4 * length as u64).unwrap(),
        which * WORDS + start..which * WORDS + start + length,
    )
}

/// Returns whether the view was good.
fn check(view: &Buffer, wanted: &[Option<u32>], seed: u64) -> bool {
    let wanted: Option<Vec<u32>> = wanted.iter().copied().collect();
    assert_eq!(
        words(view).map_err(|error| error.code()),
        wanted.clone().ok_or(Code::KernelFault),
        "seed {seed}"
    );
    wanted.is_some()
}

#[test]
fn random_programs_give_their_sequential_result() {
    each_variant(|| {
        let rig = Rig::new();
        let mix = rig.kernel(MIX).unwrap();
        let mut reads = [0; 2];
        for seed in 0..150 {
            let random = &mut SmallRng::seed_from_u64(seed);
            let buffers: Vec<Buffer> =
                (0..3).map(|_| block_on(rig.tenant.zeroed(4 * WORDS as u64)).unwrap()).collect();
            let mut model: Model = vec![Some(0); 3 * WORDS];
            for _ in 0..80 {
                let length = random.random_range(1..=16);
                let (from, source) = view(random, &buffers, length);
                let (to, target) = view(random, &buffers, length);
                let after: Model = match random.random_range(0..20) {
                    0..3 => {
                        let data: Vec<u32> = (0..length).map(|_| random.random()).collect();
                        block_on(to.write(0, bytemuck::cast_slice(&data))).unwrap();
                        data.into_iter().map(Some).collect()
                    }
                    3..6 => {
                        let pattern: Vec<u32> =
                            (0..if length % 2 == 0 { 2 } else { 1 }).map(|_| random.random()).collect();
                        block_on(to.fill(bytemuck::cast_slice(&pattern))).unwrap();
                        pattern.into_iter().map(Some).cycle().take(length).collect()
                    }
                    6..10 => {
                        block_on(to.copy_from(&from)).unwrap();
                        model[source].to_vec()
                    }
                    10 => {
                        reads[usize::from(check(&to, &model[target], seed))] += 1;
                        continue;
                    }
                    _ => {
                        let overruns = random.random_ratio(1, 25);
                        let rounds = [1, 1, 300][random.random_range(0..3)];
                        let args = [Arg::from(&from), Arg::from(&to), Arg::U32(rounds)];
                        block_on(mix.launch(shape(1, length as u32 + u32::from(overruns)), &args)).unwrap();
                        let mixed = model[target.clone()]
                            .iter()
                            .zip(&model[source])
                            .map(|(b, a)| Some(b.as_ref()?.wrapping_mul(3).wrapping_add((*a)?)));
                        mixed
                            .collect::<Option<Vec<u32>>>()
                            .filter(|_| !overruns)
                            .map_or(vec![None; length], |values| values.into_iter().map(Some).collect())
                    }
                };
                model[target].copy_from_slice(&after);
            }
            for (index, wanted) in model.chunks(4).enumerate() {
                check(
                    &buffers[index * 4 / WORDS].slice((index * 4 % WORDS * 4) as u64, 16).unwrap(),
                    wanted,
                    seed,
                );
            }
        }
        while block_on(rig.tenant.synchronize()).is_err() {}
        assert_eq!(rig.tenant.usage().memory, 0);
        assert!(reads.iter().all(|&count| count > 50), "good and spoiled reads: {reads:?}");
    });
}
