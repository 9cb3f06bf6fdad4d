// The benchmarks' kernels that the corpus lacks, or has only in a toy size.
#include <cub/block/block_radix_sort.cuh>

extern "C" __global__ void gather(const float *table, const int *index, float *out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = table[index[i]];
}

extern "C" __global__ void nbody(const float4 *body, float4 *pull, int n) {
    __shared__ float4 tile[256];
    int i = blockIdx.x * 256 + threadIdx.x;
    float4 me = body[min(i, n - 1)], sum = {0, 0, 0, 0};
    for (int first = 0; first < n; first += 256) {
        int j = first + threadIdx.x;
        tile[threadIdx.x] = j < n ? body[j] : make_float4(0, 0, 0, 0);
        __syncthreads();
#pragma unroll 8
        for (int k = 0; k < 256; ++k) {
            float4 other = tile[k];
            float x = other.x - me.x, y = other.y - me.y, z = other.z - me.z;
            float near = rsqrtf(x * x + y * y + z * z + 0.01f), weight = other.w * near * near * near;
            sum.x += x * weight, sum.y += y * weight, sum.z += z * weight;
        }
        __syncthreads();
    }
    if (i < n) pull[i] = sum;
}

// Sorts each run of 2,048 keys.
extern "C" __global__ void __launch_bounds__(256) sort_runs(const unsigned *in, unsigned *out) {
    using Sort = cub::BlockRadixSort<unsigned, 256, 8>;
    __shared__ Sort::TempStorage scratch;
    unsigned keys[8], first = blockIdx.x * 2048 + threadIdx.x;
    for (int j = 0; j < 8; ++j) keys[j] = in[first + 256 * j];
    Sort(scratch).SortBlockedToStriped(keys);
    for (int j = 0; j < 8; ++j) out[first + 256 * j] = keys[j];
}

// For timing how soon a kernel stops. `next` holds indices into itself.
extern "C" __global__ void spin(unsigned *next, unsigned rounds) {
    unsigned x = threadIdx.x;
#pragma unroll 1
    for (unsigned i = 0; i < rounds; ++i) x = x * x + i;
    if (x == 1 && rounds == 0) next[0] = x;
}

extern "C" __global__ void chase(unsigned *next, unsigned rounds) {
    unsigned at = blockIdx.x * blockDim.x + threadIdx.x;
#pragma unroll 1
    for (unsigned i = 0; i < rounds; ++i) at = next[at];
    if (at == ~0u) next[0] = at;
}
