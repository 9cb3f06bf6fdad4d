// All of BERT but its matrix products, in f32. Activations are matrices with a row for each token; the texts
// of a request lie one after another. Blocks are 32 threads wide, so threadIdx.x is the lane, and grids fit
// their work exactly. Indices that come from memory are clamped, so that the host can prove every access.
//
// A `constexpr` would become a variable of the module, which each request would have to set up.
enum : unsigned {
    WIDTH = 384, INNER_WIDTH = 1536, HEAD = 32, VOCABULARY = 30522, POSITIONS = 512,
    ROW = WIDTH / 4,  // The float4s in a row,
    PART = ROW / 32,  // and in one lane's part of it.
    ALL_LANES = ~0u,
};

// Each request looks its kernels up, which is quicker by a plain symbol than by a C++ name.
#define KERNEL extern "C" __global__ void
#define UNROLLED(i, count) _Pragma("unroll") for (unsigned i = 0; i < (count); i++)

// The rows of one text.
struct alignas(8) Span {
    unsigned first, end;
};

__device__ float4 splat(float a) { return {a, a, a, a}; }
__device__ float4 operator+(float4 a, float4 b) { return {a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w}; }
__device__ float4 operator*(float4 a, float4 b) { return {a.x * b.x, a.y * b.y, a.z * b.z, a.w * b.w}; }

__device__ float dot(float4 a, float4 b, float sum) {
    return fmaf(a.w, b.w, fmaf(a.z, b.z, fmaf(a.y, b.y, fmaf(a.x, b.x, sum))));
}

__device__ float warp_sum(float value) {
    UNROLLED(step, 5) value += __shfl_xor_sync(ALL_LANES, value, 1 << step);
    return value;
}

__device__ float warp_max(float value) {
    UNROLLED(step, 5) value = fmaxf(value, __shfl_xor_sync(ALL_LANES, value, 1 << step));
    return value;
}

// Sums each of N values over the warp, and leaves lane l with the l-th N/32 of the sums, at the front.
// A lane gives half of its values away at each step, so this takes N shuffles and not 5 N.
template <unsigned N, unsigned DISTANCE = 16>
__device__ void share_sums(float* values) {
    bool is_upper = threadIdx.x & DISTANCE;
    UNROLLED(i, N / 2) {
        float low = values[i], high = values[i + N / 2];
        values[i] = (is_upper ? high : low) + __shfl_xor_sync(ALL_LANES, is_upper ? low : high, DISTANCE);
    }
    if constexpr (DISTANCE > 1) share_sums<N / 2, DISTANCE / 2>(values);
}

// Where a lane's i-th float4 of a row is.
__device__ unsigned at(unsigned row, unsigned i) { return row * ROW + i * 32 + threadIdx.x; }

__device__ float sum_of_squares(const float4* part) {
    float sum = 0;
    UNROLLED(i, PART) sum = dot(part[i], part[i], sum);
    return warp_sum(sum);
}

// Layer normalisation of the row that the warp holds.
__device__ void store_norm(float4* part, const float4* gain, const float4* bias, unsigned row, float4* x) {
    float sum = 0;
    UNROLLED(i, PART) sum = dot(part[i], splat(1), sum);
    float4 shift = splat(-warp_sum(sum) / WIDTH);
    UNROLLED(i, PART) part[i] = part[i] + shift;
    float4 scale = splat(rsqrtf(sum_of_squares(part) / WIDTH + 1e-12f));
    UNROLLED(i, PART) x[at(row, i)] = part[i] * scale * gain[at(0, i)] + bias[at(0, i)];
}

// A warp for each row.
KERNEL embed(const unsigned* ids, const Span* spans, const float4* words, const float4* positions,
             const float4* types, const float4* gain, const float4* bias, float4* x) {
    unsigned row = blockIdx.x * blockDim.y + threadIdx.y;
    unsigned id = min(ids[row], VOCABULARY - 1u), position = (row - spans[row].first) % POSITIONS;
    float4 part[PART];
    UNROLLED(i, PART) part[i] = words[at(id, i)] + types[at(0, i)] + positions[at(position, i)];
    store_norm(part, gain, bias, row, x);
}

// x = norm(x + change + offset). A warp for each row.
KERNEL add_norm(const float4* change, const float4* offset, const float4* gain, const float4* bias, float4* x) {
    unsigned row = blockIdx.x * blockDim.y + threadIdx.y;
    float4 part[PART];
    UNROLLED(i, PART) part[i] = x[at(row, i)] + (change[at(row, i)] + offset[at(0, i)]);
    store_norm(part, gain, bias, row, x);
}

__device__ float gelu(float a) { return 0.5f * a * (1 + erff(a * 0.70710678f)); }

// wide = gelu(wide + bias). A warp for each row and each 128 of its columns.
KERNEL activate(const float4* bias, float4* wide) {
    unsigned row = blockIdx.x * blockDim.y + threadIdx.y, column = blockIdx.y * 32 + threadIdx.x;
    float4 &own = wide[row * (INNER_WIDTH / 4) + column], sum = own + bias[column];
    own = {gelu(sum.x), gelu(sum.y), gelu(sum.z), gelu(sum.w)};
}

// A warp for each row and head. Each lane keeps a running softmax over every 32nd token of the text.
// A row of `kqv` is a key, a query and a value, without their biases. The key's would not change a softmax.
KERNEL attend(unsigned rows, const Span* spans, const float4* kqv, const float4* query_bias,
              const float* value_bias, float* out) {
    unsigned row = blockIdx.x * blockDim.y + threadIdx.y, head = blockIdx.y * (HEAD / 4);
    unsigned first = min(spans[row].first, rows), end = min(spans[row].end, rows);
    float4 query[HEAD / 4], mix[HEAD / 4] = {};
    UNROLLED(i, HEAD / 4) query[i] = kqv[(row * 3 + 1) * ROW + head + i] + query_bias[head + i];

    float most = -3e38f, total = 0;
#pragma unroll 1
    for (unsigned other = first + threadIdx.x; other < end; other += 32) {
        const float4 *key = kqv + other * 3 * ROW + head, *value = key + 2 * ROW;
        float score = 0;
        UNROLLED(i, HEAD / 4) score = dot(query[i], key[i], score);
        score *= 0.17677670f;  // 1 / sqrt(HEAD)
        float next = fmaxf(most, score), fade = __expf(most - next), weight = __expf(score - next);
        UNROLLED(i, HEAD / 4) mix[i] = mix[i] * splat(fade) + value[i] * splat(weight);
        total = total * fade + weight;
        most = next;
    }

    float fade = __expf(most - warp_max(most));
    float4 scale = splat(fade / warp_sum(total * fade));
    UNROLLED(i, HEAD / 4) mix[i] = mix[i] * scale;
    share_sums<HEAD>((float*)mix);
    out[row * WIDTH + head * 4 + threadIdx.x] = mix[0].x + value_bias[head * 4 + threadIdx.x];
}

// The mean of a text's rows, scaled to length 1, which their sum gives as well. A warp for each text.
KERNEL pool(unsigned rows, const Span* texts, const float4* x, float4* out) {
    Span text = texts[blockIdx.x];
    float4 part[PART] = {};
#pragma unroll 4
    for (unsigned token = 0; token < (text.end - text.first) % POSITIONS; token++) {
        unsigned row = min(text.first + token, rows - 1);
        UNROLLED(i, PART) part[i] = part[i] + x[at(row, i)];
    }
    float4 scale = splat(rsqrtf(fmaxf(sum_of_squares(part), 1e-24f)));
    UNROLLED(i, PART) out[at(blockIdx.x, i)] = part[i] * scale;
}
