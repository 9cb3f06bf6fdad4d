//! The interface, used wrongly or past its limits.

use warpbox::ErrorCode::*;
use warpbox::{Buffer, Module, Packed, Result, Shape, synchronize};

use crate::{fails, many_rounds, module, threads};

pub fn wrong_calls() -> Result<()> {
    let module = module()?;
    let buffer = Buffer::<i32>::zeroed(4)?;
    fails(buffer.slice(2..5), InvalidArgument, "do not fit");
    fails(buffer.raw().read(u64::MAX, 2).map_err(Into::into), InvalidArgument, "do not fit");
    fails(buffer.write(3, &[1, 2]), InvalidArgument, "do not fit");
    fails(buffer.raw().fill(&[]).map_err(Into::into), InvalidArgument, "does not divide");
    fails(buffer.raw().fill(&[1, 2, 3]).map_err(Into::into), InvalidArgument, "does not divide");
    fails(buffer.copy_from(&buffer.slice(..3)?), InvalidArgument, "cannot copy");
    fails(buffer.read_only()?.slice(1..)?.fill(1), AccessDenied, "read-only");
    fails(Buffer::<u64>::zeroed(u64::MAX), OutOfMemory, "no room");

    fails(module.kernel("missing"), NotFound, "`set`");
    fails(module.kernel("overloaded"), InvalidArgument, "more than one");
    fails(module.variable::<i32>("missing"), NotFound, "`total`");
    fails(Module::from_ptx("hello"), CompileFailed, ".version");
    fails(Module::from_ptx(&" ".repeat((64 << 20) + 1)), QuotaExceeded, "ptx-size");
    fails(Module::from_cuda(&" ".repeat((16 << 20) + 1)), QuotaExceeded, "cuda-size");

    let set = module.kernel("set")?;
    let job = module.kernel("job")?;
    fails(set.launch(threads(1), (1,)), InvalidArgument, "takes 2 arguments");
    fails(set.launch(threads(1), (1u64 << 32, &buffer)), InvalidArgument, "integer of 4 bytes as argument 0");
    fails(set.launch(threads(1), (1.0f32, &buffer)), InvalidArgument, "given the float 1.0");
    fails(set.launch(threads(1), (&buffer, &buffer)), InvalidArgument, "given a buffer");
    fails(set.launch(threads(1), (1, 64)), InvalidArgument, "takes a buffer");
    fails(set.launch(threads(1), (1, buffer.at(5))), InvalidArgument, "offset 20");
    let floats = Buffer::<f32>::zeroed(1)?;
    fails(set.launch(threads(1), (1, &floats)), InvalidArgument, "int32 elements as argument 1");
    let array = warpbox::Array::from_slice(&[0]).to_buffer()?;
    fails(set.launch(threads(1), (1, &array)), InvalidArgument, "given an array");
    let writes_array = Packed::new(&[0u64; 3]).pointer(0, buffer.at(0)).pointer(16, array.at(0));
    fails(job.launch(threads(1), (writes_array, &buffer)), InvalidArgument, "given an array");
    let reads_floats = Packed::new(&[0u64; 3]).pointer(0, floats.at(0)).pointer(16, buffer.at(0));
    fails(job.launch(threads(1), (reads_floats, &buffer)), InvalidArgument, "given float32");
    for block in [(0, 1, 1), (1025, 1, 1), (1, 1, 65), (u32::MAX, u32::MAX, u32::MAX)] {
        fails(set.launch(Shape::new(1, block), (1, &buffer)), InvalidArgument, "block");
    }
    fails(set.launch(Shape::new((1, 65_536), 1), (1, &buffer)), InvalidArgument, "grid");
    fails(set.launch(threads(1).shared_bytes(u32::MAX), (1, &buffer)), InvalidArgument, "shared memory");
    for positions in [&[4][..], &[8, 8], &[24], &[usize::MAX]] {
        let packed =
            positions.iter().fold(Packed::new(&[0u64; 3]), |packed, at| packed.pointer(*at, buffer.at(0)));
        fails(job.launch(threads(1), (packed, &buffer)), InvalidArgument, "pointer");
    }
    assert_eq!(buffer.to_vec()?, [0; 4]);
    synchronize()
}

pub fn fault() -> Result<()> {
    let module = module()?;
    let set = module.kernel("set")?;
    let add = module.kernel("add")?;
    let whole = Buffer::from_slice(&[1; 8])?;
    let derived = Buffer::<i32>::zeroed(4)?;
    let other = Buffer::<i32>::zeroed(4)?;
    let low = whole.slice(..4)?;
    let high = whole.slice(4..)?;
    set.launch(threads(5), (9, &low))?;
    add.launch(threads(4), (&low, &derived))?;
    add.launch(threads(4), (&high, &other))?;

    assert_eq!((high.to_vec()?, other.to_vec()?), (vec![1; 4], vec![1; 4]));
    let error = fails(derived.to_vec(), KernelFault, "kernel `set`");
    let names = [
        "kernel", "kind", "access", "argument", "offset", "size", "length", "block", "thread", "file", "line",
    ];
    let wanted = ["set", "out-of-bounds", "write", "1", "16", "4", "16", "0,0,0", "4,0,0", "kernels.cu", "4"];
    assert_eq!(names.map(|name| error.detail(name)), wanted.map(Some));
    synchronize()?;

    // A kernel does not make spoiled bytes good. A write does, and a copy carries each as it is.
    set.launch(threads(4), (2, &low))?;
    fails(low.get(0), KernelFault, "kernel `set`");
    low.write(0, &[5, 6])?;
    other.copy_from(&low)?;
    assert_eq!(other.read(..2)?[..], [5, 6]);
    fails(other.get(2), KernelFault, "kernel `set`");

    // What a kernel only reads stays good, and a read-only view is never spoiled or changed.
    derived.fill(0)?;
    add.launch(threads(5), (&high, &derived))?;
    set.launch(threads(1), (3, &high.read_only()?))?;
    assert_eq!(high.to_vec()?, [1; 4]);
    fails(synchronize(), KernelFault, "kernel `add`");
    fails(synchronize(), KernelFault, "read-only");
    synchronize()
}

pub fn timeout() -> Result<()> {
    let module = module()?;
    let spin = module.kernel("spin")?;
    let add = module.kernel("add")?;
    let input = Buffer::from_slice(&[2, 2])?;
    let out = Buffer::<i32>::zeroed(1)?;
    let other = Buffer::<i32>::zeroed(2)?;
    for _ in 0..3 {
        spin.launch(Shape::new(4, 64), (many_rounds(), &input, &out))?;
    }
    let pending = out.pending()?;

    // Work that does not need the slow kernel is done while it runs, even on what it reads.
    add.launch(threads(2), (&input, &other))?;
    assert_eq!((other.to_vec()?, input.to_vec()?), (vec![2, 2], vec![2, 2]));
    assert!(!pending.is_over());

    assert_eq!(fails(out.get(0), TimedOut, "--kernel-timeout").detail("kernel"), Some("spin"));
    assert!(pending.is_over());
    while synchronize().is_err() {}
    out.fill(0)?;
    spin.launch(threads(1), (3u64, &input, &out))?;
    assert_eq!(out.get(0)?, 7);
    Ok(())
}

/// More slow kernels than there are streams. Copies and cancellations must still get through.
pub fn busy() -> Result<()> {
    let spin = module()?.kernel("spin")?;
    let input = Buffer::from_slice(&[0, 0])?;
    let outs = (0..40).map(|_| Buffer::<i32>::zeroed(1)).collect::<Result<Vec<_>>>()?;
    for out in &outs {
        spin.launch(Shape::new(8, 32), (many_rounds(), &input, out))?;
    }
    let last = outs[39].pending()?;
    assert_eq!(Buffer::from_slice(&[4, 5])?.to_vec()?, [4, 5]);
    assert!(!last.is_over());
    for out in &outs {
        fails(out.wait(), TimedOut, "spin");
    }
    synchronize()
}

/// With a quota of 1 MiB.
pub fn quota() -> Result<()> {
    assert_eq!(warpbox::limits().memory_quota_bytes, 1 << 20);
    fails(Buffer::<u8>::zeroed((1 << 20) + 1), QuotaExceeded, "--gpu-memory");
    fails(Buffer::<u8>::zeroed(u64::MAX), QuotaExceeded, "--gpu-memory");
    // Each is dropped with its work still queued, and the next needs its room.
    for _ in 0..200 {
        Buffer::<u8>::zeroed(1 << 20)?.fill(1)?;
    }
    let tiny = (0..2048).map(|_| Buffer::<u8>::zeroed(1)).collect::<Result<Vec<_>>>()?;
    fails(Buffer::<u8>::zeroed(0), QuotaExceeded, "quota");
    let view = tiny[0].read_only()?;
    drop(tiny);
    fails(Buffer::<u8>::zeroed(1 << 20), QuotaExceeded, "quota");
    drop(view);
    Buffer::<u8>::zeroed(1 << 20).map(drop)
}

/// On a device of 8 MiB, with as much on the host.
pub fn out_of_memory() -> Result<()> {
    let first = Buffer::<u8>::zeroed(6 << 20)?;
    let second = Buffer::<u8>::zeroed(6 << 20)?;
    fails(Buffer::<u8>::zeroed(6 << 20), OutOfMemory, "no room");
    first.fill(1)?;
    second.fill(2)?;
    assert_eq!([first.get(12345)?, second.get(12345)?], [1, 2]);
    drop(first);
    assert_eq!(Buffer::<u8>::zeroed(6 << 20)?.get(12345)?, 0);
    Ok(())
}

/// With limits of 100 handles and 2 modules.
pub fn counts() -> Result<()> {
    let kept = (module()?, module()?.kernel("set")?);
    fails(module(), QuotaExceeded, "`modules`");
    drop(kept);
    drop(module()?);
    let buffer = Buffer::<u8>::zeroed(1)?;
    for _ in 0..1000 {
        buffer.pending()?;
    }
    let views = (0..99).map(|_| buffer.read_only()).collect::<Result<Vec<_>>>()?;
    fails(buffer.slice(..), QuotaExceeded, "`handles`");
    fails(buffer.pending(), QuotaExceeded, "`handles`");
    drop(views);
    buffer.slice(..).map(drop)
}

pub fn no_compiler() {
    fails(Module::from_cuda("__global__ void k() {}"), Unsupported, "pip install nvidia-cuda-nvrtc");
}
