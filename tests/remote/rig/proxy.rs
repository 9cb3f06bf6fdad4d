//! A link on loopback that can be slowed, stalled, cut and tampered with. The benchmarks use it too.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};
use std::thread::{sleep, spawn};
use std::time::{Duration, Instant};

/// Towards the lender, and back.
pub const UP: usize = 0;
pub const DOWN: usize = 1;
/// How much may queue at the bottleneck. More waits in the sockets.
const QUEUE: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
pub struct Shaping {
    pub megabits: f64,
    pub round_trip: Duration,
}

impl Shaping {
    pub const NONE: Self = Self::new(1e6, 0);

    pub const fn new(megabits: f64, milliseconds: u64) -> Self {
        Self { megabits, round_trip: Duration::from_millis(milliseconds) }
    }

    pub fn bytes_per_second(self) -> f64 {
        self.megabits * 1e6 / 8.0
    }
}

/// The counters and switches of one direction, [`UP`] or [`DOWN`].
#[derive(Default)]
pub struct Direction {
    /// Bytes taken from the sender, and given to the receiver.
    pub taken: AtomicU64,
    pub given: AtomicU64,
    /// While this is set, none are given.
    pub is_held: AtomicBool,
    /// If not zero: each connection is cut when it has carried so many.
    pub cut_after: AtomicU64,
    /// Changes a byte in the middle of the next large packet.
    pub garbles: AtomicBool,
    /// If set, every byte that is given is also added to this.
    pub tap: Mutex<Option<Vec<u8>>>,
}

#[derive(Default)]
pub struct Controls {
    pub directions: [Direction; 2],
    pub connections: AtomicU64,
    /// While this is set, new connections are closed at once.
    pub is_down: AtomicBool,
    is_gone: AtomicBool,
    streams: Mutex<Vec<TcpStream>>,
}

pub struct Proxy {
    pub address: SocketAddr,
    controls: Arc<Controls>,
}

impl std::ops::Deref for Proxy {
    type Target = Controls;

    fn deref(&self) -> &Controls {
        &self.controls
    }
}

impl Proxy {
    pub fn start(target: SocketAddr, shaping: Shaping) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let controls = Arc::<Controls>::default();
        let proxy = Self { address: listener.local_addr().unwrap(), controls: controls.clone() };
        spawn(move || {
            for near in listener.incoming().flatten().take_while(|_| !controls.is_gone.load(SeqCst)) {
                if controls.is_down.load(SeqCst) {
                    continue;
                }
                let Ok(far) = TcpStream::connect(target) else { continue };
                controls.connections.fetch_add(1, SeqCst);
                let copy = |stream: &TcpStream| stream.try_clone().unwrap();
                controls.streams.lock().unwrap().extend([&near, &far].map(copy));
                carry(&controls, UP, shaping, copy(&near), copy(&far));
                carry(&controls, DOWN, shaping, far, near);
            }
        });
        proxy
    }

    /// Ends the present connections. What is on its way is lost.
    pub fn cut(&self) {
        for stream in self.streams.lock().unwrap().drain(..) {
            let _ = stream.shutdown(Shutdown::Both);
        }
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.is_gone.store(true, SeqCst);
        self.cut();
        let _ = TcpStream::connect(self.address);
    }
}

/// Carries one direction of a connection, with a thread that reads and a thread that delivers. The rate is a leaky
/// bucket's: each packet leaves when the one before it has, at the link's rate, so there are no bursts.
/// Times are worked out and not measured, so a thread that oversleeps delays a packet but does not slow the link.
fn carry(
    controls: &Arc<Controls>,
    direction: usize,
    shaping: Shaping,
    mut from: TcpStream,
    mut to: TcpStream,
) {
    let rate = shaping.bytes_per_second();
    let (packets, in_flight) = mpsc::channel::<(Instant, Vec<u8>)>();
    let near = controls.clone();
    let far = controls.clone();
    let source = from.try_clone().unwrap();
    to.set_nodelay(true).unwrap();
    spawn(move || {
        let mut packet = vec![0; (rate / 2000.0).clamp(1500.0, 262_144.0) as usize];
        let mut free_at = Instant::now();
        while let Ok(length @ 1..) = from.read(&mut packet) {
            near.directions[direction].taken.fetch_add(length as u64, SeqCst);
            free_at = free_at.max(Instant::now()) + Duration::from_secs_f64(length as f64 / rate);
            if packets.send((free_at + shaping.round_trip / 2, packet[..length].to_vec())).is_err() {
                return;
            }
            sleep(free_at.saturating_duration_since(Instant::now() + QUEUE));
        }
    });
    spawn(move || {
        let way = &far.directions[direction];
        let mut carried = 0;
        for (arrival, mut packet) in in_flight {
            sleep(arrival.saturating_duration_since(Instant::now()));
            while way.is_held.load(SeqCst) && !far.is_gone.load(SeqCst) {
                sleep(Duration::from_millis(2));
            }
            if packet.len() > 1000 && way.garbles.swap(false, SeqCst) {
                packet[500] ^= 1;
            }
            let cut_after = way.cut_after.load(SeqCst);
            let room = if cut_after == 0 { u64::MAX } else { cut_after };
            let length = room.saturating_sub(carried).min(packet.len() as u64) as usize;
            if let Some(tap) = way.tap.lock().unwrap().as_mut() {
                tap.extend(&packet[..length]);
            }
            carried += length as u64;
            way.given.fetch_add(length as u64, SeqCst);
            if to.write_all(&packet[..length]).is_err() {
                break;
            }
            if length < packet.len() {
                let _ = to.shutdown(Shutdown::Both);
                let _ = source.shutdown(Shutdown::Both);
                break;
            }
        }
        let _ = to.shutdown(Shutdown::Write);
    });
}
