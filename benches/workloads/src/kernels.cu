// The kernels of every workload but ML. Matrices and images are row-major. `first` is the row at which a
// part's results start in a buffer that all parts write.

__device__ int thread_x() { return blockIdx.x * blockDim.x + threadIdx.x; }
__device__ int thread_y() { return blockIdx.y * blockDim.y + threadIdx.y; }
__device__ int threads_x() { return gridDim.x * blockDim.x; }

struct Add { __device__ float operator()(float a, float b) const { return a + b; } };
struct Least { __device__ float operator()(float a, float b) const { return fminf(a, b); } };
struct Most { __device__ float operator()(float a, float b) const { return fmaxf(a, b); } };

// Combines the values of a block of 256 threads, always in the same order.
template <class Combine> __device__ float reduce_block(float value, Combine combine) {
    __shared__ float values[256];
    values[threadIdx.x] = value;
    __syncthreads();
    for (int half = 128; half > 0; half /= 2) {
        if (threadIdx.x < half) values[threadIdx.x] = combine(values[threadIdx.x], values[threadIdx.x + half]);
        __syncthreads();
    }
    return values[0];
}

__device__ float block_dot(int n, const float* x, const float* y) {
    float sum = 0;
    for (int i = threadIdx.x; i < n; i += 256) sum = fmaf(x[i], y[i], sum);
    return reduce_block(sum, Add());
}

__device__ void add_block_to(float* total, float value) {
    value = reduce_block(value, Add());
    if (threadIdx.x == 0) atomicAdd(total, value);
}

__device__ double normal_cdf(double x) { return (1 + erf(x * 0.70710678118654752)) / 2; }

__device__ double call_price(double spot, double strike, double time, double rate, double volatility) {
    double spread = volatility * sqrt(time);
    double d = (log(spot / strike) + (rate + volatility * volatility / 2) * time) / spread;
    return fma(spot, normal_cdf(d), -strike * exp(-rate * time) * normal_cdf(d - spread));
}

__device__ void price_option(int i, const double* spot, const double* strike, const double* time,
                             const double* rate, const double* volatility, double* call, double* put) {
    double s = spot[i], k = strike[i], t = time[i], r = rate[i];
    double price = call_price(s, k, t, r, volatility[i]);
    call[i] = price;
    put[i] = fma(k, exp(-r * t), price - s);
}

__device__ float pixel(int n, const float* image, int x, int y) {
    return (unsigned)x < n && (unsigned)y < n ? image[y * n + x] : 0;
}

template <int WIDTH> __device__ float convolved(int n, const float* image, const float* weights, int x, int y) {
    float sum = 0;
    for (int j = 0; j < WIDTH; j++)
        for (int i = 0; i < WIDTH; i++)
            sum = fmaf(weights[j * WIDTH + i], pixel(n, image, x + i - WIDTH / 2, y + j - WIDTH / 2), sum);
    return sum;
}

template <int WIDTH> __device__ void convolve(int n, const float* image, const float* weights, float* out) {
    int x = thread_x(), y = thread_y();
    if (x < n && y < n) out[y * n + x] = convolved<WIDTH>(n, image, weights, x, y);
}

__device__ float relaxed(int n, const float* in, int x, int y) {
    int i = y * n + x;
    if (x < 1 || y < 1 || x >= n - 1 || y >= n - 1) return in[i];
    return (in[i - 1] + in[i + 1] + in[i - n] + in[i + n]) / 4;
}

// A body is its position and, in `w`, its mass.
__device__ void accelerate(int n, int i, const float4* bodies, float* out) {
    float4 me = bodies[i];
    float ax = 0, ay = 0, az = 0;
    for (int j = 0; j < n; j++) {
        float4 other = bodies[j];
        float x = other.x - me.x, y = other.y - me.y, z = other.z - me.z;
        float inverse = rsqrtf(fmaf(x, x, fmaf(y, y, fmaf(z, z, 0.01f))));
        float pull = other.w * inverse * inverse * inverse;
        ax = fmaf(pull, x, ax), ay = fmaf(pull, y, ay), az = fmaf(pull, z, az);
    }
    out[3 * i] = ax, out[3 * i + 1] = ay, out[3 * i + 2] = az;
}

// 3 x 3, stride 2, unpadded, then ReLU. Channels are innermost, and weights are [3][3][IN][OUT].
template <int IN, int OUT> __device__ void layer(int side, int n, const float* in, const float* weights, float* out) {
    int x = thread_x(), y = thread_y();
    if (x >= n || y >= n) return;
    float sums[OUT] = {};
    for (int j = 0; j < 3; j++)
        for (int i = 0; i < 3 * IN; i++) {
            float value = in[((2 * y + j) * side + 2 * x) * IN + i];
#pragma unroll
            for (int c = 0; c < OUT; c++) sums[c] = fmaf(value, weights[(j * 3 * IN + i) * OUT + c], sums[c]);
        }
#pragma unroll
    for (int c = 0; c < OUT; c++) out[(y * n + x) * OUT + c] = fmaxf(sums[c], 0);
}

#define KERNEL extern "C" __global__ void

// VEC

KERNEL square(int n, const float* x, float* out) {
    int i = thread_x();
    if (i < n) out[i] = x[i] * x[i];
}

KERNEL sum_differences(int n, const float* x, const float* y, float* total) {
    float sum = 0;
    for (int i = thread_x(); i < n; i += threads_x()) sum += x[i] - y[i];
    add_block_to(total, sum);
}

// B&S

KERNEL price_calls(int n, const double* spot, double* call) {
    int i = thread_x();
    if (i < n) call[i] = call_price(spot[i], 60, 1, 0.08, 0.3);
}

// CG. The products have a block for each row, and `dot` is one block.

KERNEL raise_diagonal(int rows, int first, int n, const float* diagonal, float* a) {
    int row = thread_x();
    if (row < rows) a[row * n + first + row] = diagonal[first + row] + 0.01f;
}

KERNEL residual(int first, int n, const float* a, const float* x, const float* b, float* r) {
    int row = blockIdx.x;
    float sum = block_dot(n, a + row * n, x);
    if (threadIdx.x == 0) r[first + row] = b[first + row] - sum;
}

KERNEL product_by_blocks(int first, int n, const float* a, const float* x, float* y) {
    int row = blockIdx.x;
    float sum = block_dot(n, a + row * n, x);
    if (threadIdx.x == 0) y[first + row] = sum;
}

KERNEL dot(int n, const float* x, const float* y, float* out) {
    float sum = block_dot(n, x, y);
    if (threadIdx.x == 0) *out = sum;
}

KERNEL add_multiple(int n, float sign, float factor, const float* x, float* y) {
    int i = thread_x();
    if (i < n) y[i] = fmaf(sign * factor, x[i], y[i]);
}

KERNEL scale_and_add(int n, float factor, const float* x, float* y) {
    int i = thread_x();
    if (i < n) y[i] = fmaf(factor, y[i], x[i]);
}

// MUL

KERNEL product_by_threads(int rows, int n, const float* a, const float* x, float* y) {
    int row = thread_x();
    if (row >= rows) return;
    float sum = 0;
    for (int k = 0; k < n; k++) sum = fmaf(a[row * n + k], x[k], sum);
    y[row] = sum;
}

KERNEL copy_rows(int rows, int first, const float* from, float* to) {
    int row = thread_x();
    if (row < rows) to[first + row] = from[row];
}

// IMG

KERNEL convolve3(int n, const float* image, const float* weights, float* out) { convolve<3>(n, image, weights, out); }
KERNEL convolve5(int n, const float* image, const float* weights, float* out) { convolve<5>(n, image, weights, out); }

KERNEL sobel(int n, const float* image, float* out) {
    int x = thread_x(), y = thread_y();
    if (x >= n || y >= n) return;
    float across = 0, down = 0;
    for (int k = -1; k <= 1; k++) {
        float weight = k == 0 ? 2 : 1;
        across = fmaf(weight, pixel(n, image, x + 1, y + k) - pixel(n, image, x - 1, y + k), across);
        down = fmaf(weight, pixel(n, image, x + k, y + 1) - pixel(n, image, x + k, y - 1), down);
    }
    out[y * n + x] = sqrtf(fmaf(across, across, down * down));
}

// Floats that are not negative are in the order of their bits.
KERNEL minimum(int n, const float* x, int* out) {
    float least = 3e38f;
    for (int i = thread_x(); i < n; i += threads_x()) least = fminf(least, x[i]);
    least = reduce_block(least, Least());
    if (threadIdx.x == 0) atomicMin(out, __float_as_int(least));
}

KERNEL maximum(int n, const float* x, int* out) {
    float most = 0;
    for (int i = thread_x(); i < n; i += threads_x()) most = fmaxf(most, x[i]);
    most = reduce_block(most, Most());
    if (threadIdx.x == 0) atomicMax(out, __float_as_int(most));
}

KERNEL stretch(int n, const float* least, const float* most, float* x) {
    int i = thread_x();
    if (i < n) x[i] = fminf(1, 5 * (x[i] - *least) / (*most - *least));
}

KERNEL sharpen(int n, const float* image, const float* blurred, float* out) {
    int i = thread_x();
    if (i < n) out[i] = __saturatef(fmaf(1.5f, image[i], -0.5f * blurred[i]));
}

KERNEL blend(int n, const float* x, const float* y, const float* mask, float* out) {
    int i = thread_x();
    if (i < n) out[i] = fmaf(x[i], mask[i], y[i] * (1 - mask[i]));
}

// HITS. Every entry of the matrix is 1.

KERNEL sparse_product(int n, const int* starts, const int* columns, const float* x, float* y) {
    int row = thread_x();
    if (row >= n) return;
    float sum = 0;
    for (int k = starts[row], end = starts[row + 1]; k < end; k++) sum += x[columns[k]];
    y[row] = sum;
}

KERNEL sum_all(int n, const float* x, float* total) {
    float sum = 0;
    for (int i = thread_x(); i < n; i += threads_x()) sum += x[i];
    add_block_to(total, sum);
}

KERNEL divide(int n, const float* x, const float* total, float* out) {
    int i = thread_x();
    if (i < n) out[i] = x[i] / *total;
}

// DL. `side` is the input's, and `n` the output's.

KERNEL first_layer(int side, int n, const float* in, const float* weights, float* out) { layer<1, 8>(side, n, in, weights, out); }
KERNEL second_layer(int side, int n, const float* in, const float* weights, float* out) { layer<8, 16>(side, n, in, weights, out); }

KERNEL mean_pool(int side, int n, const float* in, float* out) {
    int x = thread_x(), y = thread_y();
    if (x >= n || y >= n) return;
    for (int c = 0; c < 8; c++) {
        float sum = 0;
        for (int j = 0; j < 5; j++)
            for (int i = 0; i < 5; i++) sum += in[((5 * y + j) * side + 5 * x + i) * 8 + c];
        out[(y * n + x) * 8 + c] = sum / 25;
    }
}

KERNEL concatenate(int n, const float* x, const float* y, float* out) {
    int i = thread_x();
    if (i < n) out[i] = x[i], out[n + i] = y[i];
}

KERNEL sum_products(int n, const float* x, const float* y, float* total) {
    float sum = 0;
    for (int i = thread_x(); i < n; i += threads_x()) sum = fmaf(x[i], y[i], sum);
    add_block_to(total, sum);
}

// Tiny launches

KERNEL add_constant(int n, float amount, float* x) {
    int i = thread_x();
    if (i < n) x[i] += amount;
}

// Single large grids, each with a thread for an element and with a grid-stride loop.

// In tiles of 16 x 16, which divide `n`.
KERNEL matmul(int n, const float* a, const float* b, float* c) {
    __shared__ float left[16][16], right[16][16];
    int x = thread_x(), y = thread_y();
    float sum = 0;
    for (int tile = 0; tile < n; tile += 16) {
        left[threadIdx.y][threadIdx.x] = a[y * n + tile + threadIdx.x];
        right[threadIdx.y][threadIdx.x] = b[(tile + threadIdx.y) * n + x];
        __syncthreads();
        for (int k = 0; k < 16; k++) sum = fmaf(left[threadIdx.y][k], right[k][threadIdx.x], sum);
        __syncthreads();
    }
    c[y * n + x] = sum;
}

KERNEL matmul_stride(int n, const float* a, const float* b, float* c) {
    for (int i = thread_x(); i < n * n; i += threads_x()) {
        float sum = 0;
        for (int k = 0; k < n; k++) sum = fmaf(a[i / n * n + k], b[k * n + i % n], sum);
        c[i] = sum;
    }
}

KERNEL stencil(int n, const float* in, float* out) {
    int x = thread_x(), y = thread_y();
    if (x < n && y < n) out[y * n + x] = relaxed(n, in, x, y);
}

KERNEL stencil_stride(int n, const float* in, float* out) {
    for (int i = thread_x(); i < n * n; i += threads_x()) out[i] = relaxed(n, in, i % n, i / n);
}

KERNEL convolve17(int n, const float* image, const float* weights, float* out) { convolve<17>(n, image, weights, out); }

KERNEL convolve17_stride(int n, const float* image, const float* weights, float* out) {
    for (int i = thread_x(); i < n * n; i += threads_x()) out[i] = convolved<17>(n, image, weights, i % n, i / n);
}

KERNEL nbody(int n, const float4* bodies, float* out) {
    int i = thread_x();
    if (i < n) accelerate(n, i, bodies, out);
}

KERNEL nbody_stride(int n, const float4* bodies, float* out) {
    for (int i = thread_x(); i < n; i += threads_x()) accelerate(n, i, bodies, out);
}

KERNEL black_scholes(int n, const double* spot, const double* strike, const double* time, const double* rate,
                     const double* volatility, double* call, double* put) {
    int i = thread_x();
    if (i < n) price_option(i, spot, strike, time, rate, volatility, call, put);
}

KERNEL black_scholes_stride(int n, const double* spot, const double* strike, const double* time, const double* rate,
                            const double* volatility, double* call, double* put) {
    for (int i = thread_x(); i < n; i += threads_x()) price_option(i, spot, strike, time, rate, volatility, call, put);
}
