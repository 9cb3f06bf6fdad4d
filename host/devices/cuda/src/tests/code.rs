//! Loading and unloading. `with_fake` checks that neither is ever done while a kernel runs.

use std::sync::Arc;
use std::time::Duration;

use warpbox_device::{Code, Device, Isolation};
use warpbox_ptx::Unguarded;

use super::rig::{Class, OPTIONS, Rig, SOURCE, STEP, eventually, with_fake};
use crate::Options;
use crate::driver::fake::Spec;

#[test]
fn code_waits_for_the_kernels_of_every_partition() {
    with_fake(Spec::default(), |fake| {
        let mut rigs = Rig::open_partitions(fake, 2)?;
        let [busy, loading] = &mut rigs[..] else { panic!("two were asked for") };
        busy.prepare(1)?;
        loading.prepare(0)?;
        let endless = busy.endless(0);
        busy.wait_until("the kernel to start", |rig| rig.started.contains(&endless));
        loading.program = None;
        std::thread::scope(|scope| {
            let load = scope.spawn(|| loading.device.prepare(STEP.clone()));
            // Long enough for the load to begin holding launches back.
            std::thread::sleep(Duration::from_millis(100));
            let was_waiting = !load.is_finished();
            busy.device.cancel(endless);
            load.join().unwrap().unwrap();
            assert!(was_waiting);
        });
        eventually("both programs to be unloaded", || fake.calls().get("cuModuleUnload") == Some(&2));
        busy.step(0, Class::Ordinary, 5);
        busy.download(0, true)?;
        busy.finish()
    });
}

#[test]
fn only_dedicated_isolation_runs_a_kernel_as_written() {
    with_fake(Spec::default(), |fake| {
        let module = Arc::new(Unguarded::scan(&SOURCE).unwrap());
        let refusal = Rig::open(fake, 0)?.device.load_unguarded(module.clone(), 0).err().unwrap();
        assert_eq!(refusal.code(), Code::KernelRejected);

        let mut rig = Rig::open_with(fake, 0, Options { isolation: Isolation::Dedicated, ..OPTIONS })?;
        rig.prepare(3)?;
        rig.program = Some(rig.device.load_unguarded(module, 0)?.remove(0)?);
        rig.run_random(0, 3, 100)?;
        rig.finish()
    });
}
