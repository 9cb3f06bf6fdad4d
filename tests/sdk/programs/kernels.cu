#include <cuda_bf16.h>

struct Job {
    float* out;
    int count;
    float value;
};

__device__ unsigned calls;

__global__ void fill(Job job) {
    if (threadIdx.x < job.count) job.out[threadIdx.x] = job.value;
    atomicAdd(&calls, 1);
}

__global__ void put(float* place, const float* absent, signed char value, float scale) {
    *place = absent ? *absent : value * scale;
}

extern "C" __global__ void widen(float* out, __nv_bfloat16 gain) { *out = __bfloat162float(gain); }
