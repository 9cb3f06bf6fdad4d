//! What the invocations of one tenant share, and what tenants that take turns are charged.

use std::time::Duration;

use pollster::block_on;
use warpbox_runtime::{Arg, Code, Limits, Runtime};

use crate::support::device;
use crate::support::rig::{Rig, config, fails, ptx, runtime, shape, words};

#[test]
fn invocations_share_a_quota_and_buffers_but_not_failures() {
    let mut limits = Limits::default();
    limits.gpu_memory = Some(4096);
    let tenant = runtime().tenant(limits.clone());
    let stranger = Rig::new();
    let first = tenant.invocation();
    let second = tenant.invocation();
    let kept = block_on(first.buffer_from_bytes(&[1; 3000])).unwrap();
    fails(block_on(second.zeroed(3000)).map(drop), Code::QuotaExceeded, "quota");
    fails(stranger.tenant.adopt(&kept).map(drop), Code::AccessDenied, "another tenant");

    let module = block_on(first.module_from_ptx("trap.ptx", &ptx("", "trap;"))).unwrap();
    block_on(block_on(module.kernel("k")).unwrap().launch(shape(1, 1), &[Arg::Null, Arg::U32(0)])).unwrap();
    block_on(second.synchronize()).unwrap();
    fails(block_on(first.synchronize()), Code::KernelFault, "trapped");
    drop(first);
    assert_eq!(words(&second.adopt(&kept).unwrap()).unwrap(), [0x0101_0101; 750]);

    limits.gpu_memory = Some(6000);
    tenant.set_limits(limits);
    let more = block_on(second.zeroed(3000)).unwrap();
    assert_eq!((tenant.usage().memory, tenant.usage().launches), (6000, 1));
    drop((kept, more));
    assert_eq!(tenant.usage().memory, 0);
}

#[test]
fn modules_of_the_same_text_share_no_variables() {
    let text =
        ptx(".global .u32 count = 5;", "atom.global.add.u32 %r1, [count], 1; st.global.u32 [%out], %r1;");
    let rig = Rig::new();
    let [first, second] = [(); 2].map(|()| rig.kernel(&text).unwrap());
    let counts = [&first, &first, &second].map(|kernel| rig.launch(kernel, shape(1, 1), &[0], 0).unwrap()[0]);
    assert_eq!(counts, [5, 6, 5]);
}

#[test]
fn a_fair_runtime_slices_long_grids_and_meters_them() {
    let mut config = config(&device());
    config.fair = true;
    let runtime = Runtime::new(&config).unwrap();
    let rig = Rig::on(&runtime, Duration::from_secs(20));
    let idle = runtime.tenant(Limits::default());
    // The loop's length is loaded, so nothing is known of it.
    let body = "mov.u32 %r1, %ctaid.x; mad.wide.u32 %d1, %r1, 4, %out; ld.global.u32 %r2, [%d1];
        top: add.u32 %r1, %r1, 2; shr.u32 %r2, %r2, 1; setp.ne.u32 %p0, %r2, 0; @%p0 bra top; st.global.u32 [%d1], %r1;";
    let out = rig.launch(&rig.kernel(&ptx("", body)).unwrap(), shape(40_000, 1), &[7; 40_000], 0).unwrap();
    assert!(out.into_iter().eq(6..40_006));
    assert!(runtime.stats().parts > 1);
    assert!(rig.tenant.usage().gpu_time > Duration::ZERO && idle.usage().gpu_time == Duration::ZERO);
}

#[test]
fn final_buffers_are_fetched_once_while_the_host_has_room() {
    const SIZE: u64 = 600 << 10;
    let tenant = runtime().tenant(Limits::default());
    let filled = |byte| {
        let buffer = block_on(tenant.zeroed(SIZE)).unwrap();
        block_on(buffer.fill(&[byte])).unwrap();
        buffer
    };
    let fetches = |buffer: &warpbox_runtime::Buffer, byte| {
        let before = tenant.usage().bytes_downloaded;
        assert!(block_on(buffer.read(0, SIZE)).unwrap() == vec![byte; SIZE as usize]);
        assert_eq!(block_on(buffer.read(SIZE - 2, 2)).unwrap(), [byte; 2]);
        tenant.usage().bytes_downloaded - before
    };
    let first = filled(1).into_final();
    let second = filled(2).into_final();
    assert_eq!([fetches(&first, 1), fetches(&first, 1), fetches(&second, 2)], [SIZE, 0, SIZE + 2]);
    drop(first);
    assert_eq!([fetches(&second, 2), fetches(&second, 2)], [SIZE, 0]);
    drop(second);

    let writable = filled(3);
    let watched = writable.clone().into_final();
    fetches(&watched, 3);
    block_on(writable.fill(&[4])).unwrap();
    assert_eq!(fetches(&watched, 4), SIZE + 2);
}
