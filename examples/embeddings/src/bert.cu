// The layers of BERT, in f32. Activations are matrices with a row for each token; the texts of a
// request lie one after another. Blocks are 32 threads wide, so threadIdx.x is the lane, and grids fit
// their work exactly. Indices that come from memory are clamped, so that the host can prove every access.
constexpr unsigned WIDTH = 384, HEAD = 32, VOCABULARY = 30522, POSITIONS = 512;
constexpr unsigned ROW = WIDTH / 4;  // The float4s in a row,
constexpr unsigned PART = ROW / 32;  // and in one lane's part of it.
constexpr unsigned TILE = 8;
constexpr unsigned ALL_LANES = ~0u;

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
    unsigned id = min(ids[row], VOCABULARY - 1), position = (row - spans[row].first) % POSITIONS;
    float4 part[PART];
    UNROLLED(i, PART) part[i] = words[at(id, i)] + types[at(0, i)] + positions[at(position, i)];
    store_norm(part, gain, bias, row, x);
}

// x = norm(x + change). A warp for each row.
KERNEL add_norm(const float4* change, const float4* gain, const float4* bias, float4* x) {
    unsigned row = blockIdx.x * blockDim.y + threadIdx.y;
    float4 part[PART];
    UNROLLED(i, PART) part[i] = x[at(row, i)] + change[at(row, i)];
    store_norm(part, gain, bias, row, x);
}

// Two neighbours in a product.
struct Pair {
    unsigned row, column;  // The column counts pairs.
    float2 value;
};

// A warp makes 8 x 8 elements of x * transposed(matrix) + bias, where rows have `depth` float4s. Its
// lanes divide the depth among them, which keeps a GPU busy even with a few dozen rows.
__device__ Pair product(unsigned depth, const float4* x, const float4* matrix, const float2* bias) {
    unsigned row = blockIdx.y * TILE, column = (blockIdx.x * blockDim.y + threadIdx.y) * TILE;
    float sums[TILE * TILE] = {};
#pragma unroll 1
    for (unsigned step = 0; step < depth / 32; step++) {
        unsigned k = step * 32 + threadIdx.x;
        float4 left[TILE], right[TILE];
        UNROLLED(i, TILE) left[i] = x[(row + i) * depth + k];
        UNROLLED(j, TILE) right[j] = matrix[(column + j) * depth + k];
        UNROLLED(i, TILE) UNROLLED(j, TILE) sums[i * TILE + j] = dot(left[i], right[j], sums[i * TILE + j]);
    }
    share_sums<TILE * TILE>(sums);
    unsigned pair = column / 2 + threadIdx.x % 4;
    float2 offset = bias[pair];
    return {row + threadIdx.x / 4, pair, {sums[0] + offset.x, sums[1] + offset.y}};
}

__device__ float gelu(float a) { return 0.5f * a * (1 + erff(a * 0.70710678f)); }

KERNEL dense(unsigned inputs, unsigned outputs, bool activate, const float4* x, const float4* matrix,
             const float2* bias, float2* out) {
    Pair pair = product(inputs / 4, x, matrix, bias);
    if (activate) pair.value = {gelu(pair.value.x), gelu(pair.value.y)};
    out[pair.row * (outputs / 2) + pair.column] = pair.value;
}

__device__ unsigned of_layer(unsigned query, unsigned key, unsigned value) {
    return blockIdx.z == 0 ? query : blockIdx.z == 1 ? key : value;
}

// Makes a row of queries, keys and values, a third in each layer of the grid. Their matrices and biases
// are offsets into one buffer, because a choice between buffers is not proved.
KERNEL project(const float4* x, const float4* weights, unsigned query, unsigned query_bias, unsigned key,
               unsigned key_bias, unsigned value, unsigned value_bias, float2* qkv) {
    const float4* bias = weights + of_layer(query_bias, key_bias, value_bias);
    Pair pair = product(ROW, x, weights + of_layer(query, key, value), (const float2*)bias);
    qkv[(pair.row * 3 + blockIdx.z) * (WIDTH / 2) + pair.column] = pair.value;
}

// A warp for each row and head. Each lane keeps a running softmax over every 32nd token of the text.
KERNEL attend(unsigned rows, const Span* spans, const float4* qkv, float* out) {
    unsigned row = blockIdx.x * blockDim.y + threadIdx.y, head = blockIdx.y * (HEAD / 4);
    unsigned first = min(spans[row].first, rows), end = min(spans[row].end, rows);
    float4 query[HEAD / 4], mix[HEAD / 4] = {};
    UNROLLED(i, HEAD / 4) query[i] = qkv[row * 3 * ROW + head + i];

    float most = -3e38f, total = 0;
#pragma unroll 1
    for (unsigned other = first + threadIdx.x; other < end; other += 32) {
        const float4 *key = qkv + (other * 3 + 1) * ROW + head, *value = key + ROW;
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
    out[row * WIDTH + head * 4 + threadIdx.x] = mix[0].x;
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
