#include <cuda_bf16.h>

__global__ void integers(signed char a, unsigned short b, int c, unsigned d, long long e, unsigned long long f, bool g,
                         long long* out) {
    out[0] = a, out[1] = b, out[2] = c, out[3] = d, out[4] = e, out[5] = f, out[6] = g;
}

__global__ void wide(int a, long long b, unsigned c, long long* out) { out[0] = a, out[1] = b, out[2] = c; }

__global__ void reals(float a, double b, double* out) { out[0] = a, out[1] = b; }

__global__ void before(const int* from, int* out) { *out = from ? from[-1] : -1; }

struct Job {
    int factor;
    int* data;
};

__global__ void job(Job job) { job.data[0] *= job.factor; }

struct Pair {
    float a, b;
};

__global__ void pair(Pair pair, float* out) { *out = pair.a - pair.b; }

__global__ void shape(unsigned* out) {
    unsigned shared;
    asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(shared));
    unsigned facts[] = {gridDim.x, gridDim.y, gridDim.z, blockDim.x, blockDim.y, blockDim.z, shared};
    for (int i = 0; i < 7; i++) out[i] = facts[i];
}

__device__ float scale = 2;

__global__ void scaled(unsigned n, const float* x, float offset, float* y) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = scale * x[i] + offset;
}

__global__ void invert(unsigned n, const unsigned char* x, unsigned char* y) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = 255 - x[i];
}

extern "C" __global__ void widen(float* out, __nv_bfloat16 gain) { *out = __bfloat162float(gain); }
