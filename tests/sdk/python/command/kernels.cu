#include <cuda_bf16.h>

__global__ void saxpy(unsigned n, float a, const float* x, float* y) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = a * x[i] + y[i];
}

__global__ void numbers(bool a, short b, int c, unsigned long long d, float e, double f, double* out) {
    out[0] = a, out[1] = b, out[2] = c, out[3] = d, out[4] = e, out[5] = f;
}

__global__ void plain(int a, unsigned long long b, float c, double d, double* out) {
    out[0] = a, out[1] = b, out[2] = c, out[3] = d;
}

struct Job { int* out; int value; float scale; };
__global__ void run_job(Job job, const int* extra) { *job.out = job.value * job.scale + (extra ? *extra : 0); }

__device__ int table[3] = {4, 5, 6};
__global__ void place(int* out) {
    out[(blockIdx.y * blockDim.y + threadIdx.y) * 32 + blockIdx.x * blockDim.x + threadIdx.x] = table[1];
}

extern "C" __global__ void widen(float* out, __nv_bfloat16 gain) { *out = __bfloat162float(gain); }
