//! The CPU device with one thread, driven directly. So its blocks run in order.

use std::num::NonZero;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};

use warpbox_cpu::{Cpu, Options};
use warpbox_device::{Device, Event, Finished, Operation, Work};

pub struct Rig {
    pub device: Cpu,
    notified: Receiver<()>,
    last_id: u64,
}

impl Default for Rig {
    fn default() -> Self {
        let (notify, notified) = channel();
        let options = Options { threads: NonZero::<usize>::MIN, ..Options::default() };
        let device = Cpu::open(options, Arc::new(move || _ = notify.send(()))).expect("the CPU device opens");
        Self { device, notified, last_id: 0 }
    }
}

impl Rig {
    pub fn run(&mut self, work: Work) -> Finished {
        self.last_id += 1;
        self.device.submit(&mut vec![Operation {
            id: self.last_id,
            owner: Default::default(),
            after: Default::default(),
            timed: false,
            work,
        }]);
        let mut events = Vec::new();
        loop {
            self.notified
                .recv_timeout(std::time::Duration::from_secs(60))
                .expect("the device neither hangs nor panics");
            self.device.poll(&mut events);
            if let Some(Event::Finished(finished)) = events.pop() {
                return finished;
            }
        }
    }

    pub fn read(&mut self, from: u64, size: u64) -> Vec<u8> {
        let finished = self.run(Work::Download { to: Box::new(vec![0; size as usize]), from });
        finished.downloaded.map(|bytes| (*bytes).as_ref().to_vec()).expect("the buffer can be read")
    }
}
