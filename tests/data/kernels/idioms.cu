// Things that ordinary kernels do. Each checks itself against plain arithmetic, and counts its
// mistakes in out[0] and its checks in out[1]. They are launched as 3 blocks of 96 threads; n is 7.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include <cuda/atomic>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
namespace cg = cooperative_groups;

#define KERNEL(name) extern "C" __global__ void name(unsigned* out, unsigned n)
#define CHECK(holds) (atomicAdd(out, !(holds)), atomicAdd(out + 1, 1))
#define NEAR(a, b) CHECK(fabs((double)(a) - (double)(b)) <= 2e-5 * (1 + fabs((double)(b))))
#define T threadIdx.x

KERNEL(maths) {
    float x = (T + 1.0f) / (n * 16), y = 1 + x;
    double u = x, v = y;
    NEAR(sinf(x) * sinf(x) + cosf(x) * cosf(x), 1); NEAR(tanf(x), tan(u)); NEAR(sinf(x * 1e9f), sin((double)(x * 1e9f)));
    NEAR(expf(logf(y)), y); NEAR(powf(y, x), pow(v, u)); NEAR(log1pf(expm1f(x)), x); NEAR(cbrtf(y), cbrt(v));
    NEAR(erff(x), 1 - erfc(u)); NEAR(erfinvf(erff(x)), x); NEAR(lgammaf(y), log(tgamma(v))); NEAR(tanhf(x), sinh(u) / cosh(u));
    NEAR(atan2f(x, y), atan(u / v)); NEAR(asinf(x) + acosf(x), asin(1.0)); NEAR(hypotf(x, y), sqrt(u * u + v * v));
    NEAR(fmodf(9 * y, x), fmod((double)(9 * y), u)); NEAR(j0f(y), j0(v)); NEAR(normcdff(x), normcdf(u)); NEAR(rsqrtf(y), rsqrt(v));
    int exponent;
    float fraction = frexpf(x, &exponent);
    CHECK(ldexpf(fraction, exponent) == x && nextafterf(x, 9) > x && llroundf(n + 0.5f) == 8 && !isnan(x) && isinf(1 / (x - x)));
    CHECK(__fdiv_rd(1, 3.0f * n) < __fdiv_ru(1, 3.0f * n) && __dsqrt_rd(n) < __dsqrt_ru(n) && __fma_rz(u, v, 1e-30) <= __fma_ru(u, v, 1e-30));
}

KERNEL(integers) {
    unsigned a = T * 0x9e3779b9u + n, b = a * a + 1;
    unsigned long long wide = (unsigned long long)a << 32 | b;
    unsigned __int128 huge = (unsigned __int128)wide * (wide + 3);
    CHECK(__umul64hi(wide, wide + 3) == (unsigned long long)(huge >> 64) && huge / (wide + 3) == wide && (huge + 2) % (wide + 3) == 2);
    CHECK(wide / n * n + wide % n == wide && __umul24(a, b) == (a & 0xffffff) * (b & 0xffffff) && __uhadd(a, b) == (a + 0ull + b) / 2);
    CHECK(__byte_perm(a, b, 0x5410) == (a & 0xffff | b << 16) && __funnelshift_r(a, a, n) == (a >> 7 | a << 25));
    CHECK(__ffs(b | 64) <= 7 && __fns(0xf0, 0, n - 5) == 5 && __brevll(__brevll(wide)) == wide && __clzll(n) == 61);
    unsigned sum = 0, least = 0, distance = 0;
    for (int at = 0; at < 32; at += 8) {
        unsigned p = a >> at & 255, q = b >> at & 255;
        sum |= min(p + q, 255u) << at, least |= min(p, q) << at, distance += p > q ? p - q : q - p;
    }
    CHECK(__vaddus4(a, b) == sum && __vminu4(a, b) == least && __vsadu4(a, b) == distance && __vcmpeq2(a, a) == ~0u);
    CHECK(__vimax3_s32(n, -3, T) == max(n, T) && __vabs2(0xfff90000 + n) == 0x70007 && __dp2a_lo(0x20003, 0x0504, (int)n) == 29);
}

KERNEL(small_floats) {
    __half h = __uint2half_rn(n);
    __nv_bfloat162 b = __floats2bfloat162_rn(n, T % 8);
    CHECK(__half2float(h * h - h / __float2half(2)) == 45.5f && __hgt(hexp(h), hsqrt(h)) && __hbeq2(h2rcp(__half2half2(h - h + __float2half(4))), __float2half2_rn(0.25f)));
    CHECK(__high2float(b * b + b) == T % 8 * (T % 8 + 1) && __low2float(__hmax2(b, -b)) == 7 && __bfloat162int_rn(b.x) == 7);
    CHECK(float(__nv_fp8_e4m3(n + 0.1f)) == 7 && float(__nv_fp8_e5m2(n * 1e9f)) == 57344);
    __shared__ __half2 total;
    if (T == 0) total = __float2half2_rn(0);
    __syncthreads();
    atomicAdd(&total, __floats2half2_rn(1, 2));
    atomicAdd(&total.x, __float2half(1));
    __syncthreads();
    CHECK(__low2float(total) == 192 && __high2float(total) == 192);
}

KERNEL(groups) {
    auto tile = cg::tiled_partition<8>(cg::this_thread_block());
    CHECK(cg::reduce(tile, T, cg::plus<unsigned>()) == T / 8 * 64 + 28 && cg::inclusive_scan(tile, 1.0) == T % 8 + 1);
    auto alike = cg::labeled_partition(cg::tiled_partition<32>(cg::this_thread_block()), T % 4);
    CHECK(alike.size() == 8 && alike.shfl(T, 1) == T / 32 * 32 + T % 4 + 4);
    if (T % n < 3) {
        auto active = cg::coalesced_threads();
        CHECK(cg::reduce(active, 1, cg::plus<int>()) == active.size() && active.shfl(T, 0) <= T);
    }
    CHECK(__syncthreads_count(T < n) == 7 && __syncthreads_or(T == n) && !__syncthreads_and(T != n));
    if (T >= 48) return;
    __syncthreads();
    CHECK(__popc(__ballot_sync(T < 32 ? ~0u : 0xffffu, 1)) == (T < 32 ? 32 : 16));
}

__device__ int lock, guarded_count, blocks_done;

// A tile of two warps. The third warp has no partner, and leaves.
KERNEL(large_tiles) {
    auto tile = cg::tiled_partition<64>(cg::this_thread_block());
    if (T < 64) CHECK(cg::reduce(tile, T + n, cg::plus<unsigned>()) == 63 * 32 + 64 * 7 && tile.shfl(T, 40) == 40);
}

KERNEL(locks) {
    cuda::atomic_ref<int, cuda::thread_scope_device> flag(lock);
    for (int tries = 0; flag.exchange(1, cuda::memory_order_acquire) && tries < 1000000; tries++) __nanosleep(20);
    *(volatile int*)&guarded_count = *(volatile int*)&guarded_count + 1;
    flag.store(0, cuda::memory_order_release);
    __syncthreads();
    if (T == 0 && atomicAdd(&blocks_done, 1) == gridDim.x - 1) CHECK(__ldcv(&guarded_count) == 288);
}

struct Mixed {
    char tag;
    short parts[3];
    double weight;
    unsigned* where;
};

__device__ __noinline__ Mixed turn(Mixed in, int by) {
    in.parts[by % 3] += in.tag;
    in.weight *= *in.where;
    return in;
}

__device__ __noinline__ void keep(unsigned** slot, unsigned* value) { *slot = value; }

__device__ const unsigned primes[2][3] = {{2, 3}, {5, 7, 11}};
__constant__ unsigned thirteen = 13;

KERNEL(pointers) {
    __shared__ unsigned tile[96];
    unsigned own[4] = {n, n + 1, n + 2, n + 3}, *choices[3];
    tile[T] = 2;
    keep(choices, own + T % 4), keep(choices + 1, tile + T), keep(choices + 2, (unsigned*)&thirteen);
    unsigned* chosen = choices[T % 3];
    CHECK(*chosen == (T % 3 == 0 ? n + T % 4 : T % 3 == 1 ? 2 : 13) && __isShared(chosen) == (T % 3 == 1) && __isLocal(chosen) == (T % 3 == 0));
    Mixed result = turn({-2, {1, 2, 3}, 0.5, tile + T}, n);
    CHECK(result.parts[1] == 0 && result.parts[2] == 3 && result.weight == 1 && result.tag == -2 && __isGlobal(out));
    CHECK(__ldg(&primes[n % 2][T % 3]) >= 5 && primes[n % 7][2] == 0 && "letters"[n - 1] == 's');
    char bytes[37], copy[37];
    memset(bytes, n, sizeof bytes), memcpy(copy, bytes, 30 + n);
    CHECK(copy[T % 37] == 7 && (unsigned*)((size_t)(out + 3) & ~(size_t)15) == out);
}

// Masks that are worked out at run time: of equal keys, of a loop's survivors, and of a quarter warp.
KERNEL(masks) {
    unsigned lane = T % 32, key = lane % n, sum = 0, peers = __match_any_sync(~0u, key);
    for (unsigned rest = peers; rest; rest &= rest - 1) sum += __shfl_sync(peers, lane, __ffs(rest) - 1);
    CHECK(sum == (key < 4 ? 5 * key + 70 : 4 * key + 42));

    unsigned left = lane / (n + 1), seen = 0, alive = __ballot_sync(~0u, left);
    while (left) seen += __popc(alive), alive = __ballot_sync(alive, --left);
    CHECK(seen == (lane < 8 ? 0 : lane < 16 ? 24 : lane < 24 ? 40 : 48));

    unsigned quarter = 0xffu << (lane & 24), total = 0;
    for (unsigned round = 0; round <= lane / (n + 1); round++) {
        unsigned part = lane % 8;
        for (int by = 4; by; by /= 2) part += __shfl_xor_sync(quarter, part, by, 8);
        total += part;
    }
    CHECK(total == 28 * (lane / 8 + 1));
}
