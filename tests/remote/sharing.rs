//! Tenants of one borrower share its link.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use pollster::block_on;
use warpbox_runtime::{Buffer, Code, Compression, Limits, Tenant};

use crate::rig::proxy::{DOWN, Proxy, Shaping, UP};
use crate::rig::{Borrower, Lender, eventually, payloads};

const MIB: u64 = 1 << 20;
/// Two of these take 17 s to cross.
const LARGE: u64 = 100 * MIB;

/// A borrower behind a link of 100 Mbit/s, set up as a server's cell is. Its own tenant is the bystander.
struct Rig {
    borrower: Borrower,
    proxy: Proxy,
    _lender: Lender,
}

impl Rig {
    fn new(compression: Compression) -> Self {
        let lender = Lender::start("");
        let proxy = lender.proxy(Shaping::new(100.0, 10));
        let mut config = lender.config(proxy.address);
        config.compression = compression;
        config.fair = true;
        let borrower = Borrower::new(&config);
        borrower.check();
        Self { borrower, proxy, _lender: lender }
    }

    fn tenant(&self, weight: u32) -> Tenant {
        let mut limits = Limits::default();
        limits.weight = weight;
        self.borrower.runtime.tenant(limits)
    }

    fn crossed(&self, direction: usize) -> u64 {
        self.proxy.directions[direction].given.load(SeqCst)
    }

    /// How many bytes cross, whoever's they are, while this is done.
    fn crossing_during(&self, direction: usize, work: impl FnOnce()) -> u64 {
        let before = self.crossed(direction);
        work();
        self.crossed(direction) - before
    }

    /// Beside another tenant's flood, a small call waits for little of it, and a large transfer has half the link.
    /// The link carries 12 MiB in a second.
    fn check_bystander(&self, direction: usize) {
        eventually("the flood is under way", || self.crossed(direction) > 4 * MIB);
        let mut waits = [(); 5].map(|()| self.crossing_during(direction, || self.borrower.check()));
        waits.sort_unstable();
        assert!(waits[2] < 4 * MIB, "small calls waited for {waits:?} bytes");

        let buffer = filled(&self.borrower.tenant, 6 * MIB);
        let data = vec![7; 6 << 20];
        let crossed = self.crossing_during(direction, || {
            if direction == UP {
                block_on(buffer.write(0, &data)).unwrap();
                block_on(buffer.wait()).unwrap();
            } else {
                assert!(block_on(buffer.read(0, 6 * MIB)).unwrap() == data);
            }
        });
        assert!((8 * MIB..24 * MIB).contains(&crossed), "6 MiB took as long as {crossed} bytes");
    }

    /// Nothing but a little that was on its way crosses after a tenant is stopped, and the link still works.
    fn check_abandoned(&self, direction: usize, tenant: &Tenant) {
        let crossed = self.crossing_during(direction, || {
            tenant.cancel();
            assert_eq!(block_on(tenant.synchronize()).unwrap_err().code(), Code::Cancelled);
            self.borrower.check();
        });
        assert!(crossed < 6 * MIB, "{crossed} more bytes crossed");
        eventually("the link is idle", || {
            self.crossing_during(direction, || std::thread::sleep(Duration::from_millis(100))) < 1000
        });
        assert!(self.crossed(direction) < LARGE);
    }
}

fn filled(tenant: &Tenant, size: u64) -> Buffer {
    let buffer = block_on(tenant.zeroed(size)).unwrap();
    block_on(buffer.fill(&[7])).unwrap();
    buffer
}

#[test]
fn two_large_reads_leave_another_tenant_its_share_and_stop_when_abandoned() {
    let rig = Rig::new(Compression::Off);
    let hog = rig.tenant(1);
    let buffers = [(); 2].map(|()| filled(&hog, LARGE));
    std::thread::scope(|scope| {
        let reads =
            buffers.each_ref().map(|buffer| scope.spawn(|| block_on(buffer.read(0, LARGE)).map(drop)));
        rig.check_bystander(DOWN);
        let crossed = rig.crossing_during(DOWN, || {
            // A read that was between two pieces asks for more.
            eventually("both reads end", || {
                hog.cancel();
                reads.iter().all(|read| read.is_finished())
            });
        });
        assert!(crossed < 6 * MIB, "{crossed} more bytes crossed");
        for read in reads {
            assert_eq!(read.join().unwrap().unwrap_err().code(), Code::Cancelled);
        }
    });
    rig.borrower.check();
    assert_eq!(block_on(buffers[0].read(LARGE - 2, 2)).unwrap(), [7; 2]);
}

#[test]
fn writes_of_any_size_leave_another_tenant_its_share_and_stop_when_abandoned() {
    for piece in [LARGE, 512 << 10] {
        let rig = Rig::new(Compression::Off);
        let hog = rig.tenant(1);
        let buffer = filled(&hog, 2 * LARGE);
        let data = vec![1; piece as usize];
        for index in 0..2 * LARGE / piece {
            block_on(buffer.write(index * piece, &data)).unwrap();
        }
        rig.check_bystander(UP);
        rig.check_abandoned(UP, &hog);
        block_on(buffer.write(0, &[5; 100_000])).unwrap();
        assert!(block_on(buffer.read(0, 100_000)).unwrap() == [5; 100_000]);
    }
}

#[test]
fn a_flood_of_small_writes_gets_no_more_than_its_share() {
    let rig = Rig::new(Compression::Off);
    let hog = rig.tenant(1);
    let buffer = filled(&hog, LARGE);
    for offset in (0..LARGE).step_by(16 << 10) {
        block_on(buffer.write(offset, &[1; 16 << 10])).unwrap();
    }
    rig.check_bystander(UP);
}

#[test]
fn the_heavier_tenant_is_done_first_though_it_starts_later_and_has_more() {
    let rig = Rig::new(Compression::Off);
    let [light, heavy] = [1, 8].map(|weight| rig.tenant(weight));
    let buffers = [filled(&light, 6 * MIB), filled(&heavy, 12 * MIB)];
    rig.proxy.directions[UP].is_held.store(true, SeqCst);
    for buffer in &buffers {
        block_on(buffer.write(0, &vec![1; buffer.size() as usize])).unwrap();
    }
    rig.proxy.directions[UP].is_held.store(false, SeqCst);
    block_on(buffers[1].wait()).unwrap();
    assert!(!block_on(buffers[0].pending()).is_over());
}

/// A tenant that guesses another's secret must not see the link carry less.
#[test]
fn two_tenants_bytes_are_never_compressed_together() {
    const SIZE: usize = 2000;
    let rig = Rig::new(Compression::Zstd);
    let tenants = [(); 8].map(|()| rig.tenant(1));
    let buffers = tenants.each_ref().map(|tenant| filled(tenant, SIZE as u64));
    let noise = payloads::make("random", 50 * SIZE);
    let sent = rig.crossing_during(UP, || {
        for secret in noise.chunks(SIZE) {
            for buffer in &buffers {
                block_on(buffer.write(0, secret)).unwrap();
            }
        }
        for tenant in &tenants {
            block_on(tenant.synchronize()).unwrap();
        }
    });
    assert!(sent as usize > tenants.len() * noise.len(), "{sent} bytes were sent");
}
