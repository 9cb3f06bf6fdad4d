//! A lender proves one tenant's large kernel without holding up the borrower's other tenants.

use pollster::block_on;
use warpbox_runtime::{Arg, Code, Limits};

use crate::rig::Lender;
use crate::support::rig::{ptx, shape, words};

/// Enough that a proof outlasts many small calls.
const LOOPS: usize = 2000;

/// Each loop stores 7 in the thread's word, and goes round again while its index is below `n`. All but the first
/// are skipped by a test of floats. The prover cannot follow that and walks them all, while an assembler, which
/// would take minutes over them, drops them.
fn kernel_of_loops() -> String {
    let one_loop = |label: usize| {
        format!(
            "mov.u32 %r0, %t; L{label}: mad.wide.s32 %d0, %r0, 4, %out; st.global.u32 [%d0], 7;
            add.s32 %r0, %r0, 32; setp.lt.s32 %p0, %r0, %n; @%p0 bra L{label};"
        )
    };
    let skip = "mov.b32 %r1, 0x3F800000; setp.gt.f32 %p1, %r1, 0f00000000; @%p1 bra END;";
    let skipped: String = (1..LOOPS).map(one_loop).collect();
    ptx("", &format!("{} {skip} {skipped} END:", one_loop(0)))
}

#[test]
fn small_calls_pass_a_launch_that_is_being_proved_and_that_launch_can_be_withdrawn() {
    let lender = Lender::start("");
    let bystander = lender.borrow();
    let tenant = bystander.runtime.tenant(Limits::default());
    let module = block_on(tenant.module_from_ptx("loops.ptx", &kernel_of_loops())).unwrap();
    let kernel = block_on(module.kernel("k")).unwrap();
    let out = block_on(tenant.zeroed(256)).unwrap();
    // Each bound needs a new proof. None makes a loop go round twice.
    let launch =
        |bound: u32| block_on(kernel.launch(shape(1, 1), &[(&out).into(), Arg::U32(bound)])).unwrap();

    // After this, all kernels are compiled, so only proofs take time.
    bystander.check();
    launch(1);
    assert_eq!(words(&out).unwrap()[0], 7);

    // On a busy machine a proof may end before the small calls do. If they waited for it, it always would.
    let is_passed = |bound: u32| {
        block_on(out.fill(&[0])).unwrap();
        launch(bound);
        for _ in 0..3 {
            bystander.check();
        }
        let is_pending = !block_on(out.pending()).is_over();
        assert_eq!(words(&out).unwrap()[..2], [7, 0]);
        is_pending
    };
    assert!((2..16).any(is_passed), "the small calls waited for the proof");

    let is_withdrawn = |bound: u32| {
        launch(bound);
        bystander.check();
        tenant.cancel();
        block_on(tenant.synchronize()).is_err_and(|error| error.code() == Code::Cancelled)
    };
    assert!((16..32).any(is_withdrawn), "no launch could be withdrawn");
    bystander.check();
}
