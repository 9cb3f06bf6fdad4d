//! One TCP connection, encrypted and authenticated both ways by the Noise protocol with a shared key.
//!
//! Each side starts with [`MAGIC`] and its version, in the clear. All that follows is *records*: a
//! length of 16 bits, and that many bytes. The first two are the handshake, and a lender that has
//! another key sends an empty one. The borrower's next holds its session's token.

use std::io::{self, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant};

use snow::resolvers::{DefaultResolver, FallbackResolver, RingResolver};
use snow::{HandshakeState, StatelessTransportState};
use warpbox_device::{Code, Error, Result};

use crate::Key;
use crate::message::{Failure, Hello, VERSION, Welcome, refusal};

const MAGIC: &[u8; 8] = b"WARPBOX\n";
const PATTERN: &str = "Noise_NNpsk0_25519_AESGCM_SHA256";
const MAX_RECORD: usize = u16::MAX as usize;
const TAG: usize = 16;

/// Lets a borrower come back to its session.
pub type Token = [u8; 32];

/// Why a connection ended.
#[derive(Debug)]
pub enum Break {
    /// Another may do better.
    Dropped(io::Error),
    Refused(Error),
}

impl From<io::Error> for Break {
    fn from(error: io::Error) -> Self {
        Self::Dropped(match error.kind() {
            io::ErrorKind::UnexpectedEof => io::Error::other("the connection was closed"),
            io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut => io::Error::other("no answer came in time"),
            _ => error,
        })
    }
}

impl From<Error> for Break {
    fn from(error: Error) -> Self {
        Self::Refused(error)
    }
}

impl From<snow::Error> for Break {
    fn from(_: snow::Error) -> Self {
        Self::Refused(refusal("a garbled frame, which was changed on its way"))
    }
}

pub struct Channel {
    pub sender: Sender,
    pub receiver: Receiver,
    /// As the handshake measured it.
    pub round_trip: Duration,
}

pub struct Sender {
    pub(super) stream: TcpStream,
    cipher: Arc<StatelessTransportState>,
    nonce: u64,
    plain: Vec<u8>,
    /// Records that wait for the next flush.
    sealed: Vec<u8>,
}

impl Sender {
    pub fn push(&mut self, parts: &[&[u8]]) -> io::Result<()> {
        self.plain.clear();
        for part in parts {
            self.plain.extend_from_slice(part);
        }
        let length = u16::try_from(self.plain.len() + TAG).map_err(io::Error::other)?;
        self.sealed.extend(length.to_be_bytes());
        let start = self.sealed.len();
        self.sealed.resize(start + usize::from(length), 0);
        let sealed = self.cipher.write_message(self.nonce, &self.plain, &mut self.sealed[start..]);
        self.nonce += 1;
        sealed.map(drop).map_err(|error| io::Error::other(error.to_string()))
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.stream.write_all(&self.sealed)?;
        self.sealed.clear();
        Ok(())
    }
}

pub struct Receiver {
    pub(super) stream: BufReader<TcpStream>,
    cipher: Arc<StatelessTransportState>,
    nonce: u64,
    plain: Vec<u8>,
    sealed: Vec<u8>,
}

impl Receiver {
    pub fn receive(&mut self) -> std::result::Result<&[u8], Break> {
        read_record(&mut self.stream, &mut self.sealed)?;
        let length = self.cipher.read_message(self.nonce, &self.sealed, &mut self.plain)?;
        self.nonce += 1;
        Ok(&self.plain[..length])
    }
}

/// What a record of so many bytes takes.
pub(super) fn on_the_wire(size: usize) -> u64 {
    (2 + size + TAG) as u64
}

fn read_record(from: &mut impl Read, record: &mut Vec<u8>) -> io::Result<()> {
    let mut length = [0; 2];
    from.read_exact(&mut length)?;
    record.resize(u16::from_be_bytes(length).into(), 0);
    from.read_exact(record)
}

/// Reads that all end by one deadline, however slowly the bytes come.
struct DeadlineReader<'a> {
    stream: &'a TcpStream,
    deadline: Instant,
}

impl Read for DeadlineReader<'_> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let left = self.deadline.checked_duration_since(Instant::now()).filter(|left| !left.is_zero());
        self.stream.set_read_timeout(Some(left.ok_or(io::ErrorKind::TimedOut)?))?;
        self.stream.read(bytes)
    }
}

fn greeting() -> Vec<u8> {
    [&MAGIC[..], &VERSION.to_be_bytes()].concat()
}

/// `None` if the peer is something else.
fn read_version(from: &mut DeadlineReader) -> io::Result<Option<u16>> {
    let mut magic = [0; MAGIC.len()];
    let mut version = [0; 2];
    from.read_exact(&mut magic)?;
    if magic != *MAGIC {
        return Ok(None);
    }
    from.read_exact(&mut version).map(|()| Some(u16::from_be_bytes(version)))
}

fn check_version(peer: &str, version: Option<u16>) -> Result<()> {
    Err(Code::Unsupported.because(match version {
        Some(VERSION) => return Ok(()),
        Some(other) => format!(
            "the {peer} speaks version {other} of the protocol, and this Warpbox speaks version {VERSION}; \
             install the same release on both"
        ),
        None => format!("that is not a Warpbox {peer}; check the address and port"),
    }))
}

fn noise(key: &Key, is_borrower: bool) -> std::result::Result<HandshakeState, snow::Error> {
    let resolver = FallbackResolver::new(Box::new(RingResolver), Box::new(DefaultResolver));
    let prologue = greeting();
    let builder = snow::Builder::with_resolver(PATTERN.parse()?, Box::new(resolver));
    let builder = builder.prologue(&prologue)?.psk(0, &key.0)?;
    if is_borrower { builder.build_initiator() } else { builder.build_responder() }
}

/// The greeting, and one record of the handshake. Returns when they were sent.
fn send_handshake(
    mut stream: &TcpStream,
    noise: &mut HandshakeState,
    payload: &impl serde::Serialize,
) -> std::result::Result<Instant, Break> {
    let payload = postcard::to_stdvec(payload).map_err(io::Error::other)?;
    let mut record = vec![0; MAX_RECORD];
    let length = noise.write_message(&payload, &mut record)?;
    let start = Instant::now();
    stream.write_all(&[&greeting()[..], &(length as u16).to_be_bytes(), &record[..length]].concat())?;
    Ok(start)
}

/// `None` if the peer has another key.
fn receive_handshake<T: serde::de::DeserializeOwned>(
    from: &mut DeadlineReader,
    noise: &mut HandshakeState,
) -> std::result::Result<Option<T>, Break> {
    let mut record = Vec::new();
    let mut payload = vec![0; MAX_RECORD];
    read_record(from, &mut record)?;
    let Ok(length) = noise.read_message(&record, &mut payload) else { return Ok(None) };
    Ok(Some(postcard::from_bytes(&payload[..length]).map_err(|_| refusal("a garbled handshake"))?))
}

/// Closing with bytes unread would reset the connection, and the peer might not see why.
pub(super) fn close_gracefully(stream: &TcpStream) {
    let _ = stream.shutdown(Shutdown::Write);
    let _ = io::copy(
        &mut DeadlineReader { stream, deadline: Instant::now() + Duration::from_secs(1) },
        &mut io::sink(),
    );
}

impl Channel {
    fn new(stream: TcpStream, noise: HandshakeState) -> std::result::Result<Self, Break> {
        let cipher = Arc::new(noise.into_stateless_transport_mode()?);
        let receiver = Receiver {
            stream: BufReader::with_capacity(4 * MAX_RECORD, stream.try_clone()?),
            cipher: cipher.clone(),
            nonce: 0,
            plain: vec![0; MAX_RECORD],
            sealed: Vec::new(),
        };
        let sender = Sender { stream, cipher, nonce: 0, plain: Vec::new(), sealed: Vec::new() };
        Ok(Self { sender, receiver, round_trip: Duration::ZERO })
    }

    /// The borrower's side. It waits for one round trip after TCP's own.
    pub fn connect(
        addresses: &[SocketAddr],
        key: &Key,
        (hello, token): (&Hello, &Token),
        timeout: Duration,
    ) -> std::result::Result<(Self, Welcome), Break> {
        let deadline = Instant::now() + timeout;
        let each = timeout / addresses.len().max(1) as u32;
        let mut stream = Err(io::Error::other("it has no address"));
        for address in addresses {
            stream = stream.or_else(|_| TcpStream::connect_timeout(address, each));
        }
        let stream = stream?;
        stream.set_nodelay(true)?;
        let mut noise = noise(key, true)?;
        let mut from = DeadlineReader { stream: &stream, deadline };
        let start = send_handshake(&stream, &mut noise, hello)?;
        check_version("lender", read_version(&mut from)?)?;
        let round_trip = start.elapsed();
        let answer: std::result::Result<Welcome, Failure> = receive_handshake(&mut from, &mut noise)?
            .ok_or_else(|| {
                Code::AccessDenied
                    .because("the lender has another key; copy its `--key-file` to this machine")
            })?;
        let welcome = answer.map_err(Error::from)?;
        let mut channel = Self { round_trip, ..Self::new(stream, noise)? };
        channel.sender.push(&[token])?;
        channel.sender.flush()?;
        Ok((channel, welcome))
    }

    /// The lender's side. A greeting can be replayed, so `answer` must do nothing that lasts.
    pub fn accept(
        stream: TcpStream,
        key: &Key,
        timeout: Duration,
        answer: impl FnOnce(&Hello) -> Result<Welcome>,
    ) -> std::result::Result<(Self, Hello, Token), Break> {
        stream.set_nodelay(true)?;
        stream.set_write_timeout(Some(timeout))?;
        let mut noise = noise(key, false)?;
        let deadline = Instant::now() + timeout;
        let turn_away = |error: &Error| {
            let _ = (&stream).write_all(&[&greeting()[..], &[0; 2]].concat());
            close_gracefully(&stream);
            error.clone()
        };
        let mut from = DeadlineReader { stream: &stream, deadline };
        check_version("borrower", read_version(&mut from)?).map_err(|error| turn_away(&error))?;
        let hello: Hello = receive_handshake(&mut from, &mut noise)?
            .ok_or_else(|| turn_away(&Code::AccessDenied.because("the borrower has another key")))?;
        let welcome = answer(&hello);
        let start = send_handshake(&stream, &mut noise, &welcome.as_ref().map_err(Failure::from))?;
        welcome?;
        let mut record = Vec::new();
        let mut token = [0; size_of::<Token>() + TAG];
        read_record(&mut from, &mut record)?;
        let mut channel = Self { round_trip: start.elapsed(), ..Self::new(stream, noise)? };
        channel.receiver.cipher.read_message(0, &record, &mut token)?;
        channel.receiver.nonce = 1;
        Ok((channel, hello, std::array::from_fn(|index| token[index])))
    }
}
