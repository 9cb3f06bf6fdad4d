// Kernels for sm_90a that the guard refuses. hopper.ptx is made from this, and a test keeps it fresh.

struct alignas(64) TensorMap { unsigned long long opaque[16]; };

__device__ unsigned in_shared(const void* pointer) { return (unsigned)__cvta_generic_to_shared(pointer); }

// Rows of 16 halves, without a swizzle: blocks of 8 by 8, 128 bytes apart along k and 256 along the rows.
__device__ void stage(unsigned short* to, const float* from, int rows, int stride) {
    for (int i = threadIdx.x; i < rows * 16; i += 128) {
        int row = i / 16, k = i % 16;
        unsigned short half;
        asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(from[row * stride + k]));
        to[row / 8 * 128 + k / 8 * 64 + row % 8 * 8 + k % 8] = half;
    }
}

__device__ unsigned long long describe(const void* tile) {
    return (in_shared(tile) & 0x3FFFF) >> 4 | (128ull >> 4) << 16 | (256ull >> 4) << 32;
}

// c = a * transpose(b), where a is (64 * blocks) by depth, and b is 16 by depth. The depth is a multiple of 16.
extern "C" __global__ void __launch_bounds__(128) multiply(const float* a, const float* b, float* c, int depth) {
    __shared__ alignas(128) unsigned short left[64 * 16], right[16 * 16];
    float d[8] = {};
    for (int k = 0; k < depth; k += 16) {
        stage(left, a + blockIdx.x * 64 * depth + k, 64, depth);
        stage(right, b + k, 16, depth);
        asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
        __syncthreads();
        asm volatile(
            "{\n.reg .pred adds;\nsetp.ne.b32 adds, %10, 0;\n"
            "wgmma.fence.sync.aligned;\n"
            "wgmma.mma_async.sync.aligned.m64n16k16.f32.f16.f16 {%0, %1, %2, %3, %4, %5, %6, %7}, %8, %9, adds, 1, 1, 0, 0;\n"
            "wgmma.commit_group.sync.aligned;\n"
            "wgmma.wait_group.sync.aligned 0;\n}"
            : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]), "+f"(d[4]), "+f"(d[5]), "+f"(d[6]), "+f"(d[7])
            : "l"(describe(left)), "l"(describe(right)), "r"(k)
            : "memory");
        __syncthreads();
    }
    int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
#pragma unroll
    for (int i = 0; i < 8; i++) {
        int row = blockIdx.x * 64 + warp * 16 + lane / 4 + i / 2 % 2 * 8;
        c[row * 16 + i / 4 * 8 + lane % 4 * 2 + i % 2] = d[i];
    }
}

// out = factor * in + column, in tiles of 8 rows of 32 floats. A block is 32 by 8 threads.
extern "C" __global__ void scale_tiles(float factor, const __grid_constant__ TensorMap in,
                                       const __grid_constant__ TensorMap out) {
    __shared__ alignas(128) float tile[8][32];
    __shared__ unsigned long long barrier;
    int x = blockIdx.x * 32, y = blockIdx.y * 8;
    bool leads = threadIdx.x == 0 && threadIdx.y == 0;
    if (leads) {
        asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(in_shared(&barrier)) : "memory");
        asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    }
    __syncthreads();
    if (leads) {
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
                     ::"r"(in_shared(&barrier)), "r"((unsigned)sizeof tile) : "memory");
        asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.tile.mbarrier::complete_tx::bytes"
                     " [%0], [%1, {%2, %3}], [%4];"
                     ::"r"(in_shared(tile)), "l"(&in), "r"(x), "r"(y), "r"(in_shared(&barrier)) : "memory");
    }
    // A tile that never arrives gives a wrong answer, and no hang.
    unsigned has_arrived = 0;
#pragma unroll 1
    for (int tries = 0; tries < 1 << 22 && !has_arrived; tries++)
        asm volatile("{\n.reg .pred over;\nmbarrier.test_wait.parity.shared::cta.b64 over, [%1], 0;\n"
                     "selp.u32 %0, 1, 0, over;\n}"
                     : "=r"(has_arrived) : "r"(in_shared(&barrier)) : "memory");
    float& mine = tile[threadIdx.y][threadIdx.x];
    mine = factor * mine + (x + threadIdx.x);
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    __syncthreads();
    if (leads) {
        asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.tile.bulk_group [%0, {%1, %2}], [%3];"
                     ::"l"(&out), "r"(x), "r"(y), "r"(in_shared(tile)) : "memory");
        asm volatile("cp.async.bulk.commit_group;\ncp.async.bulk.wait_group 0;" ::: "memory");
    }
}

extern "C" __global__ void __cluster_dims__(2, 1, 1) ranks(unsigned* out) {
    asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(out[blockIdx.x]));
}
