//! A client's socket, and what can be seen of the client through it.

use std::io::{self, IoSlice};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, Interest, ReadBuf};
use tokio::net::TcpStream;

use super::stall::Stall;

/// Its writes fail once the client has stopped reading.
pub struct Socket {
    pub handle: Arc<SocketHandle>,
    pub write_stall: WriteStall,
    stall: Stall,
}

/// Says whether a connection was given up because its client stopped reading. Each request has one among
/// its extensions, since hyper drops a response without saying why.
#[derive(Clone, Default)]
pub struct WriteStall(Arc<AtomicBool>);

impl WriteStall {
    pub fn has_happened(&self) -> bool {
        self.0.load(Relaxed)
    }
}

/// For looking at the socket while hyper owns it. One task does both, so the lock is never waited for.
pub struct SocketHandle {
    stream: Mutex<TcpStream>,
    is_blocked: AtomicBool,
}

impl SocketHandle {
    /// Whether some of a response is waiting for room.
    pub fn is_blocked(&self) -> bool {
        self.is_blocked.load(Relaxed)
    }

    /// Whether the client has hung up. hyper sees that only once it has used all that came before.
    pub fn has_ended(&self) -> bool {
        let stream = self.stream.lock();
        let ready = pin!(stream.ready(Interest::READABLE)).poll(&mut Context::from_waker(Waker::noop()));
        matches!(ready, Poll::Ready(Ok(ready)) if ready.is_read_closed())
    }
}

impl Socket {
    pub fn new(stream: TcpStream, limit: Duration) -> Self {
        let handle = SocketHandle { stream: Mutex::new(stream), is_blocked: AtomicBool::new(false) };
        Self { handle: Arc::new(handle), write_stall: WriteStall::default(), stall: Stall::new(limit) }
    }

    fn watch(
        &mut self,
        context: &mut Context<'_>,
        polled: Poll<io::Result<usize>>,
    ) -> Poll<io::Result<usize>> {
        self.handle.is_blocked.store(polled.is_pending(), Relaxed);
        Poll::Ready(ready!(self.stall.watch(context, polled)).unwrap_or_else(|| {
            self.write_stall.0.store(true, Relaxed);
            Err(io::ErrorKind::TimedOut.into())
        }))
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.handle.stream.lock()).poll_read(context, buffer)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let polled = Pin::new(&mut *self.handle.stream.lock()).poll_write(context, bytes);
        self.watch(context, polled)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let polled = Pin::new(&mut *self.handle.stream.lock()).poll_write_vectored(context, slices);
        self.watch(context, polled)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.handle.stream.lock()).poll_flush(context)
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.handle.stream.lock()).poll_shutdown(context)
    }
}
