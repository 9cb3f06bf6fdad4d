// c = alpha * a * b + beta * c, for devices without a library. A block of 16 x 16 threads makes one
// square tile of c; the grid counts columns, rows and batches. Every index is compared with its bound,
// so that each access is proved. `cargo xtask ptx` compiles this.
enum : unsigned { SIDE = 16, DEPTH = 16 };

#define UNROLLED(i, count) _Pragma("unroll") for (unsigned i = 0; i < (count); i++)

using u64 = unsigned long long;
struct Half { unsigned short bits; };
struct Brain { unsigned short bits; };

__device__ float widen(float value) { return value; }
__device__ double widen(double value) { return value; }
__device__ float widen(Brain value) { return __uint_as_float(unsigned(value.bits) << 16); }
__device__ float widen(Half value) {
    float wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value.bits));
    return wide;
}

__device__ void put(float* to, float value) { *to = value; }
__device__ void put(double* to, double value) { *to = value; }
__device__ void put(Half* to, float value) {
    unsigned short bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    to->bits = bits;
}
// To nearest, ties to even. GPUs before sm_80 have no instruction for it.
__device__ void put(Brain* to, float value) {
    unsigned bits = __float_as_uint(value);
    to->bits = value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

template <class Sum, unsigned N>
struct alignas(N * sizeof(Sum)) Run { Sum values[N]; };

// A thread's share of one input. The input has `lines` lines along k: the rows of a, or the columns of b.
template <class T, class Sum, unsigned EACH>
struct Feed {
    const T* data;
    u64 line_stride, depth_stride;
    unsigned first, lines, line, depth;
    Sum values[EACH];

    __device__ Feed(const T* data, u64 line_stride, u64 depth_stride, unsigned first, unsigned lines)
        : data(data), line_stride(line_stride), depth_stride(depth_stride), first(first), lines(lines) {
        // Neighbouring threads read neighbouring elements.
        unsigned low = threadIdx.x % SIDE, high = threadIdx.x / SIDE;
        line = depth_stride == 1 ? high : low;
        depth = depth_stride == 1 ? low : high;
    }

    __device__ void fetch(unsigned start, unsigned k) {
        UNROLLED(i, EACH) {
            unsigned own = first + line + i * SIDE, along = start + depth;
            values[i] = own < lines && along < k ? widen(data[own * line_stride + along * depth_stride]) : 0;
        }
    }

    __device__ void publish(Sum* tile, unsigned width) {
        UNROLLED(i, EACH) tile[depth * width + line + i * SIDE] = values[i];
    }
};

// A thread makes EACH x EACH elements, in runs of RUN neighbours that it reads from shared memory at once.
template <class T, class C, class Sum, unsigned EACH, unsigned RUN>
__device__ void product(const T* a, const T* b, C* c, unsigned m, unsigned n, unsigned k, u64 a_row, u64 a_depth,
                        u64 b_column, u64 b_depth, u64 c_row, bool adds, Sum alpha, Sum beta) {
    // The extra run spreads a column over the banks.
    constexpr unsigned TILE = SIDE * EACH, WIDTH = TILE + RUN, RUNS = EACH / RUN;
    __shared__ Run<Sum, RUN> lefts[DEPTH][WIDTH / RUN], rights[DEPTH][WIDTH / RUN];
    unsigned x = threadIdx.x % SIDE, y = threadIdx.x / SIDE;
    Feed<T, Sum, EACH> left(a, a_row, a_depth, blockIdx.y * TILE, m), right(b, b_column, b_depth, blockIdx.x * TILE, n);
    Sum sums[EACH][EACH] = {};

    left.fetch(0, k);
    right.fetch(0, k);
#pragma unroll 1
    for (unsigned start = 0; start < k; start += DEPTH) {
        left.publish((Sum*)lefts, WIDTH);
        right.publish((Sum*)rights, WIDTH);
        __syncthreads();
        // The next step's loads are on their way during this one's arithmetic.
        left.fetch(start + DEPTH, k);
        right.fetch(start + DEPTH, k);
#pragma unroll 4
        for (unsigned depth = 0; depth < DEPTH; depth++) {
            Run<Sum, RUN> ps[RUNS], qs[RUNS];
            UNROLLED(i, RUNS) ps[i] = lefts[depth][i * SIDE + y], qs[i] = rights[depth][i * SIDE + x];
            UNROLLED(i, EACH) UNROLLED(j, EACH) {
                sums[i][j] = fma(ps[i / RUN].values[i % RUN], qs[j / RUN].values[j % RUN], sums[i][j]);
            }
        }
        __syncthreads();
    }

    UNROLLED(i, EACH) {
        unsigned row = left.first + (i / RUN * SIDE + y) * RUN + i % RUN;
        if (row < m) UNROLLED(j, EACH) {
            unsigned column = right.first + (j / RUN * SIDE + x) * RUN + j % RUN;
            if (column < n) {
                C* to = c + row * c_row + column;
                put(to, fma(beta, adds ? widen(*to) : Sum(0), alpha * sums[i][j]));
            }
        }
    }
}

// `blocks` is how many should fit on a multiprocessor.
#define GEMM(name, T, C, Sum, each, run, blocks)                                                               \
    extern "C" __global__ __launch_bounds__(SIDE * SIDE, blocks) void name(                                    \
        const T* a, const T* b, C* c, unsigned m, unsigned n, unsigned k, u64 a_row, u64 a_depth, u64 a_batch, \
        u64 b_column, u64 b_depth, u64 b_batch, u64 c_row, u64 c_batch, unsigned adds, Sum alpha, Sum beta) {  \
        product<T, C, Sum, each, run>(a + blockIdx.z * a_batch, b + blockIdx.z * b_batch,                      \
                                      c + blockIdx.z * c_batch, m, n, k, a_row, a_depth, b_column, b_depth,    \
                                      c_row, adds, alpha, beta);                                               \
    }

// Each name ends in the side of its tile.
GEMM(gemm_f16_32, Half, Half, float, 2, 2, 4)
GEMM(gemm_bf16_32, Brain, Brain, float, 2, 2, 4)
GEMM(gemm_f32_32, float, float, float, 2, 2, 4)
GEMM(gemm_f64_32, double, double, double, 2, 2, 4)
GEMM(gemm_f16_128, Half, Half, float, 8, 4, 2)
GEMM(gemm_bf16_128, Brain, Brain, float, 8, 4, 2)
GEMM(gemm_f32_128, float, float, float, 8, 4, 2)
GEMM(gemm_f64_64, double, double, double, 4, 2, 2)

// A product in a short type that is cut along k adds its pieces up in f32, with these.
GEMM(gemm_sums_f16_32, Half, float, float, 2, 2, 4)
GEMM(gemm_sums_bf16_32, Brain, float, float, 2, 2, 4)
GEMM(gemm_sums_f16_128, Half, float, float, 8, 4, 2)
GEMM(gemm_sums_bf16_128, Brain, float, float, 8, 4, 2)

// It then ends with c = alpha * sums + beta * c. The sums have no gaps, and a block does a tile of 32 x 32.
template <class T>
__device__ void round_sums(const float* sums, T* c, unsigned m, unsigned n, u64 c_row, bool adds, float alpha,
                           float beta) {
    constexpr unsigned TILE = 32, ROWS = SIDE * SIDE / TILE;
    unsigned column = blockIdx.x * TILE + threadIdx.x % TILE;
    UNROLLED(i, TILE / ROWS) {
        unsigned row = blockIdx.y * TILE + i * ROWS + threadIdx.x / TILE;
        if (row < m && column < n) {
            T* to = c + row * c_row + column;
            put(to, fma(beta, adds ? widen(*to) : 0.0f, alpha * sums[row * u64(n) + column]));
        }
    }
}

#define ROUND(name, T)                                                                                       \
    extern "C" __global__ __launch_bounds__(SIDE * SIDE) void name(                                          \
        const float* sums, T* c, unsigned m, unsigned n, u64 sums_batch, u64 c_row, u64 c_batch,             \
        unsigned adds, float alpha, float beta) {                                                            \
        round_sums(sums + blockIdx.z * sums_batch, c + blockIdx.z * c_batch, m, n, c_row, adds, alpha, beta); \
    }

ROUND(gemm_round_f16, Half)
ROUND(gemm_round_bf16, Brain)
