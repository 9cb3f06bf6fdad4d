//! Typed launches of what NVRTC makes of common idioms, with and without their C++ names.

use pollster::block_on;
use warpbox_runtime::ElementType::{self, *};
use warpbox_runtime::TypedArg;

use super::types::{integer, is_refused, pass, real, stated, typed};
use crate::support::rig::{Rig, shape};

/// A kernel `(x, y)`, with the types that `x` must take and those that it must refuse.
struct Idiom {
    parameters: &'static str,
    body: &'static str,
    takes: &'static [ElementType],
    refuses: &'static [ElementType],
    /// Those that only its C++ name rules out.
    refuses_by_name: &'static [ElementType],
}

const fn idiom(
    parameters: &'static str,
    body: &'static str,
    takes: &'static [ElementType],
    refuses: &'static [ElementType],
    refuses_by_name: &'static [ElementType],
) -> Idiom {
    Idiom { parameters, body, takes, refuses, refuses_by_name }
}

const PRELUDE: &str = "#include <cuda_fp16.h>
#include <cuda_bf16.h>
#define i (blockIdx.x * blockDim.x + threadIdx.x)
struct Item { int id; float weight; };
";

#[rustfmt::skip]
const IDIOMS: &[Idiom] = &[
    idiom("const float* x, float* y", "y[i] = x[i] / 2;", &[Float32], &[Float64, Int32, Int64, Int8, Float16, Bool], &[]),
    idiom("float* x, const float* y", "x[i] = y[i] * y[i];", &[Float32], &[Float64, Int32], &[]),
    idiom("const double* x, double* y", "y[i] = exp(x[i]);", &[Float64], &[Float32, Int32], &[Int64]),
    idiom("int* x, int* y", "x[i] = i + 1;", &[Int32, Uint32], &[Float32, Float64, Int64], &[]),
    idiom("const int* x, float* y", "y[i] = x[i];", &[Int32, Uint32], &[Float32, Int64, Int16], &[]),
    idiom("const int* x, float* y", "y[x[i]] = 1;", &[Int32], &[Float32, Int64], &[]),
    idiom("const int* x, int* y", "y[i] += x[i];", &[Int32], &[Float32, Float64], &[]),
    idiom("unsigned* x, int* y", "x[i] += 1;", &[Int32, Uint32], &[Float64, Int64], &[Float32]),
    idiom("unsigned* x, const int* y", "atomicAdd(x + y[i], 1);", &[Int32, Uint32], &[Float32], &[]),
    idiom("float* x, const float* y", "atomicAdd(x, y[i]);", &[Float32], &[Int32, Float64], &[]),
    idiom("float* x, float* y", "x[i] = 1;", &[Float32], &[], &[Int32, Float64]),
    idiom("const float* x, float* y", "y[i] = x[i];", &[Float32], &[], &[Float64]),
    idiom("const __half* x, float* y", "y[i] = x[i];", &[Float16, Uint16], &[Float32, Bfloat16], &[]),
    idiom("const __nv_bfloat16* x, float* y", "y[i] = x[i];", &[Bfloat16, Uint16], &[Float32, Float16], &[]),
    idiom("const __half2* x, __half2* y", "y[i] = x[i] * x[i];", &[Float16, Uint32], &[Float32], &[]),
    idiom("const float4* x, float* y", "float4 v = x[i]; y[i] = v.x + v.y * v.z + v.w;", &[Float32], &[Float64], &[]),
    // Only the low half of each element is loaded.
    idiom("const long long* x, float* y", "y[(int)x[i]] = 1;", &[Int64, Uint64], &[], &[Int32, Float64]),
    // Data of one type in the registers of another.
    idiom("const uint4* x, uint4* y", "y[i] = x[i];", &[Float32, Float16, Float64, Int32], &[], &[]),
    idiom("const float4* x, float4* y", "y[i] = x[i];", &[Float32, Float16], &[], &[]),
    idiom("const unsigned* x, unsigned* y", "y[i] = x[i];", &[Float32, Float16, Int32], &[], &[]),
    idiom("const int* x, int* y", "y[i] = x[i];", &[Float32, Int32], &[], &[Int64]),
    idiom("const float* x, int* y", "y[i] = __float_as_int(x[i]) >> 23;", &[Float32], &[], &[Float64]),
    idiom("const float* x, int* y", "y[i] = __float_as_int(x[i]) + 1;", &[Float32], &[], &[]),
    idiom("float* x, float* y", "x[i] = __int_as_float(__float_as_int(x[i]) ^ 0x80000001);", &[Float32], &[], &[]),
    idiom("float* x, const float* y", "x[i] = __int_as_float(0x5f3759df - (__float_as_int(y[i]) >> 1));", &[Float32], &[], &[]),
    idiom("int* x, const float* y", "x[i] = __float_as_int(y[i] * 3) & ~1;", &[Int32], &[], &[]),
    idiom("float* x, const float* y", "atomicMax((int*)x, __float_as_int(y[i]));", &[Float32], &[], &[]),
    idiom("int* x, const float* y", "atomicMax(x, __float_as_int(y[i] * y[i]));", &[Float32, Int32], &[], &[]),
    idiom("float* x, const float* y",
        "int seen = *(int*)x, old; do { old = seen; \
         seen = atomicCAS((int*)x, old, __float_as_int(__int_as_float(old) * y[i])); } while (seen != old);",
        &[Float32], &[], &[Float64]),
    idiom("const int* x, int* y", "y[i] = __dp4a(x[i], x[i], 0);", &[Int8, Int32], &[], &[Float32]),
    idiom("const float* x, unsigned char* y", "y[i] = ((const unsigned char*)x)[i] + 1;", &[Float32], &[], &[]),
    idiom("const char* x, char* y", "y[i] = x[i] + 1;", &[Float32, Int8, Int64], &[], &[]),
    idiom("const Item* x, float* y", "y[x[i].id] = x[i].weight * 2;", &[Float32, Int32], &[], &[]),
    idiom("const void* x, float* y", "y[i] = y[0] ? ((const float*)x)[i] * 2 : ((const double*)x)[i];", &[Float32, Float64], &[], &[]),
    idiom("const float* x, float* y", "y[i] = 1;", &[Float32, Int32], &[], &[]),
];

fn compile(rig: &Rig, source: &str) -> warpbox_runtime::Module {
    block_on(rig.tenant.module_from_cuda("types.cu", source, Default::default())).unwrap()
}

#[test]
fn a_buffer_is_refused_only_on_evidence() {
    let mut source = PRELUDE.to_owned();
    for (index, Idiom { parameters, body, .. }) in IDIOMS.iter().enumerate() {
        source += &format!("__global__ void named{index}({parameters}) {{ {body} }}\n");
        source += &format!("extern \"C\" __global__ void plain{index}({parameters}) {{ {body} }}\n");
    }
    let rig = Rig::new();
    let module = compile(&rig, &source);
    let buffer = rig.buffer(&[0; 4]);
    let mut complaints = Vec::new();
    for (index, idiom) in IDIOMS.iter().enumerate() {
        for (linkage, also_refuses) in [("named", idiom.refuses_by_name), ("plain", &[][..])] {
            let kernel = block_on(module.kernel(&format!("{linkage}{index}"))).unwrap();
            let taken = idiom.takes.iter().chain(&[Uint8]).map(|element| (element, None));
            let refused =
                idiom.refuses.iter().chain(also_refuses).map(|element| (element, Some("element-type")));
            for (element, wanted) in taken.chain(refused) {
                let args = [typed(&buffer, Some(*element)), typed(&buffer, None)];
                let error = block_on(kernel.launch_typed(shape(0, 1), &args)).err();
                if error.as_ref().map(|error| error.detail("kind").unwrap()) != wanted {
                    complaints.push(format!(
                        "{linkage} ({}) {} with {element}: {error:?}",
                        idiom.parameters, idiom.body
                    ));
                }
            }
        }
    }
    assert!(complaints.is_empty(), "{}", complaints.join("\n"));
}

#[test]
fn numbers_become_halves_by_name_or_by_use() {
    let source = format!(
        "{PRELUDE}
        __global__ void named_half(float* out, __half x) {{ *out = x; }}
        __global__ void named_brain(float* out, __nv_bfloat16 x) {{ *out = x; }}
        extern \"C\" __global__ void plain_half(float* out, __half x) {{ *out = x; }}
        extern \"C\" __global__ void plain_brain(float* out, __nv_bfloat16 x) {{ *out = x; }}
        extern \"C\" __global__ void stored(__half* out, __half x) {{ *out = x; }}
        extern \"C\" __global__ void pair(__half2* out, __half2 x) {{ *out = x * x; }}"
    );
    let rig = Rig::new();
    let module = compile(&rig, &source);
    let kernel = |name| block_on(module.kernel(name)).unwrap();
    for (name, one, too_large) in [
        ("named_half", 0x3c00, 65520.0),
        ("plain_half", 0x3c00, 65520.0),
        ("named_brain", 0x3f80, 3.4e38),
        ("plain_brain", 0x3f80, 3.4e38),
    ] {
        let kernel = kernel(name);
        for (value, wanted) in [
            (real(0.75), 0.75),
            (real(f64::NEG_INFINITY), f32::NEG_INFINITY),
            (integer(-3), -3.0),
            (stated(Float32, 2.5f32.to_bits().into()), 2.5),
            (stated(Float16, 0x4000), 2.0),
            (stated(Int16, 2), 2.0),
            (stated(Uint16, one), 1.0),
            (TypedArg::Packed(&(one as u16).to_le_bytes(), Vec::new()), 1.0),
        ] {
            assert_eq!(f32::from_bits(pass(&rig, &kernel, value).unwrap()), wanted, "{name}");
        }
        is_refused(pass(&rig, &kernel, real(too_large)), "overflow", "out of its range");
    }
    is_refused(pass(&rig, &kernel("stored"), real(0.75)), "untyped", "pass the value's bytes");
    is_refused(pass(&rig, &kernel("stored"), integer(2)), "untyped", "2 bytes whose type");
    assert_eq!(pass(&rig, &kernel("stored"), stated(Float16, 0x3a00)), Ok(0xffff_3a00));
    is_refused(pass(&rig, &kernel("pair"), real(0.75)), "untyped", "4 bytes whose type");
}
