//! The interface, used rightly.

use warpbox::sys::compute;
use warpbox::{Buffer, CudaOptions, ErrorCode, Module, Null, Packed, ParameterKind, Result, Shape};

use crate::{fails, module, threads};

pub fn buffers() -> Result<()> {
    let buffer = Buffer::<u8>::zeroed(12)?;
    buffer.write(2, &[1, 2, 3, 4])?;
    assert_eq!(buffer.to_vec()?, [0, 0, 1, 2, 3, 4, 0, 0, 0, 0, 0, 0]);
    buffer.slice(3..9)?.copy_from(&buffer.slice(1..7)?)?;
    assert_eq!(buffer.to_vec()?, [0, 0, 1, 0, 1, 2, 3, 4, 0, 0, 0, 0]);
    buffer.slice(1..10)?.cast::<[u8; 3]>()?.fill([7, 8, 9])?;
    assert_eq!(buffer.to_vec()?, [0, 7, 8, 9, 7, 8, 9, 7, 8, 9, 0, 0]);
    assert_eq!(buffer.slice(4..)?.slice(2..=3)?.read_only()?.read(..)?[..], [9, 7]);

    let empty = Buffer::<f64>::from_slice(&[])?;
    empty.fill(1.0)?;
    empty.copy_from(&Buffer::zeroed(0)?)?;
    assert!(empty.to_vec()?.is_empty() && buffer.read(12..)?.is_empty());

    // Memory that comes round again holds nothing of its last use.
    for _ in 0..4 {
        let recycled = Buffer::<u64>::zeroed(5000)?;
        assert!(recycled.to_vec()?.iter().all(|&value| value == 0));
        recycled.fill(u64::MAX - 1)?;
        assert_eq!(recycled.get(4999)?, u64::MAX - 1);
    }
    Ok(())
}

/// More than wasmtime passes by default, in many pieces, with an odd end.
pub fn large_transfers() -> Result<()> {
    let count = (150 << 20) / 4 + 3;
    let values: Vec<u32> = (0..count).map(|index: u32| index.wrapping_mul(0x9e37_79b9)).collect();
    let buffer = Buffer::from_slice(&values)?;
    let len = u64::from(count);
    assert!(buffer.read(..)?[..] == values[..]);
    buffer.slice(5..)?.copy_from(&buffer.slice(..len - 5)?)?;
    assert!(buffer.read(5..)?[..] == values[..values.len() - 5]);
    buffer.slice(..len - 5)?.copy_from(&buffer.slice(5..)?)?;
    assert!(buffer.read(..len - 5)?[..] == values[..values.len() - 5]);
    Ok(())
}

pub fn arguments() -> Result<()> {
    let module = module()?;
    let job = module.kernel("job")?;
    let shifted = module.kernel("shifted")?;
    assert!(module.kernel_names().contains(&"_Z3setiPi".to_owned()));
    let kinds = |name| {
        Ok::<_, warpbox::Error>(
            module.kernel(name)?.parameters().iter().map(|p| (p.kind, p.size)).collect::<Vec<_>>(),
        )
    };
    assert_eq!(kinds("_Z3setiPi")?, [(ParameterKind::Integer, 4), (ParameterKind::Pointer, 8)]);
    assert_eq!(kinds("job")?, [(ParameterKind::Bytes, 24), (ParameterKind::Pointer, 8)]);

    let input = Buffer::from_slice(&[1, 2, 3, 4])?;
    let out = Buffer::<i32>::zeroed(2)?;
    let fields: [u32; 6] = [0, 0, 100, 2.0f32.to_bits(), 0, 0];
    let packed = Packed::new(&fields).pointer(16, out.at(0)).pointer(0, input.at(2));
    job.launch(threads(2), (&packed, Null))?;
    assert_eq!(out.to_vec()?, [106, 108]);
    job.launch(threads(2), (&packed, &input))?;
    assert_eq!(out.to_vec()?, [107, 109]);

    // Numbers are converted, and a cast or the untyped launch passes bytes as they are.
    let set = module.kernel("set")?;
    let floats = Buffer::<f32>::zeroed(3)?;
    set.launch(threads(1), (0x3f80_0000u64, &floats.cast::<i32>()?))?;
    set.launch(threads(1), (0x4000_0000, &floats.slice(1..)?.cast::<u8>()?))?;
    let raw = compute::Module::from_ptx(include_str!("kernels.ptx"))?.kernel("set")?;
    let last = floats.slice(2..)?;
    raw.launch(threads(1).into(), &[compute::Arg::Int32(0x4040_0000), compute::Arg::Buffer(last.raw())])?;
    assert_eq!(floats.to_vec()?, [1.0, 2.0, 3.0]);
    let future_type = compute::TypedPointer { target: last.raw(), element: 99, offset: 0 };
    let args = [compute::TypedArg::Integer(1), compute::TypedArg::Pointer(future_type)];
    fails(raw.launch_typed(threads(1).into(), &args).map_err(Into::into), ErrorCode::Unsupported, "type 99");

    // From a pointer at its end, the kernel can reach back into all of a buffer.
    shifted.launch(threads(2), (-4, input.at(4), &out))?;
    shifted.launch(Shape::new((5, 0), 2), (1000, &input, &out))?;
    drop((module, input));
    assert_eq!(out.to_vec()?, [1, 2]);
    Ok(())
}

pub fn variables() -> Result<()> {
    let first = module()?;
    let second = module()?;
    let input = Buffer::from_slice(&[1, 2, 3])?;
    second.variable("scale")?.write(0, &[10])?;
    for module in [&first, &second, &first] {
        module.kernel("tally")?.launch(threads(3), (&input,))?;
    }
    assert_eq!((first.variable::<i32>("total")?.get(0)?, second.variable::<i32>("total")?.get(0)?), (36, 60));
    assert_eq!(module()?.variable::<i32>("total")?.get(0)?, 0);
    Ok(())
}

pub fn timing() -> Result<()> {
    let spin = module()?.kernel("spin")?;
    let input = Buffer::<i32>::zeroed(2)?;
    let out = Buffer::<i32>::zeroed(1)?;
    let timing = spin.launch_timed(threads(1), (20_000u64, &input, &out))?;
    let pending = out.pending()?;
    pending.block();
    assert!(pending.is_over() && out.get(0)? == 1);
    assert!(!timing.elapsed()?.is_zero() && timing.elapsed()? == timing.elapsed()?);
    assert!(spin.launch_timed(Shape::new(0, 1), (1u64, &input, &out))?.elapsed()?.is_zero());
    fails(spin.launch_timed(threads(1), (1u64, Null, &out))?.elapsed(), ErrorCode::KernelFault, "null");
    Ok(())
}

/// Far more than the queue holds, so the calls must wait for room.
pub fn flood() -> Result<()> {
    let add = module()?.kernel("add")?;
    let ones = Buffer::<i32>::zeroed(1024)?;
    let sum = Buffer::<i32>::zeroed(4)?;
    for round in 0..3000 {
        ones.write(0, &[round; 1024])?;
        add.launch(threads(4), (&ones, &sum))?;
    }
    assert_eq!(sum.to_vec()?, [2999 * 3000 / 2; 4]);
    Ok(())
}

pub fn cuda() -> Result<()> {
    let source = "#include \"bias.h\"\ntemplate <class T, int N> __global__ void fill(T* out) { out[threadIdx.x] = N * GAIN + BIAS; }";
    let options = CudaOptions::new()
        .flag("-DGAIN=10")
        .header("bias.h", "#define BIAS 4")
        .instantiate("fill<int, 3>")
        .instantiate("fill<float, 2>");
    let module = Module::from_cuda_with(source, &options)?;
    let whole = Buffer::<i32>::zeroed(2)?;
    let real = Buffer::<f32>::zeroed(2)?;
    module.kernel("fill<int, 3>")?.launch(threads(2), (&whole,))?;
    module.kernel("fill<float,2>")?.launch(threads(2), (&real,))?;
    assert_eq!((whole.to_vec()?, real.to_vec()?), (vec![34; 2], vec![24.0; 2]));
    assert!(module.kernel_names().contains(&"fill<int, 3>".to_owned()));

    module.kernel("fill<int, 3>")?.launch(threads(3), (&whole,))?;
    let fault = fails(whole.wait(), ErrorCode::KernelFault, "module.cu:2");
    assert_eq!((fault.detail("file"), fault.detail("line")), (Some("module.cu"), Some("2")));
    fails(Module::from_cuda("__global__ void k() { nonsense; }"), ErrorCode::CompileFailed, "nonsense");
    fails(Module::from_cuda_with("", &CudaOptions::new().flag("-I/")), ErrorCode::InvalidArgument, "-I/");
    fails(Module::from_cuda("\0"), ErrorCode::InvalidArgument, "NUL");
    Ok(())
}
