// The kernels of the workload ML. `first` is the row at which a part's scores start in a buffer that
// all parts write.

__device__ int thread_x() { return blockIdx.x * blockDim.x + threadIdx.x; }

const int FEATURES = 1024, CLASSES = 16;

__device__ float score(int i, const float* x, const float* weights) {
    float sum = 0;
    for (int k = 0; k < FEATURES; k++) sum = fmaf(x[i / CLASSES * FEATURES + k], weights[k * CLASSES + i % CLASSES], sum);
    return sum;
}

#define KERNEL extern "C" __global__ void

KERNEL column_sums(int rows, const float* x, float* sums, float* squares) {
    int column = thread_x();
    if (column >= FEATURES) return;
    float sum = 0, square = 0;
    for (int row = 0; row < rows; row++) {
        float value = x[row * FEATURES + column];
        sum += value, square = fmaf(value, value, square);
    }
    sums[column] = sum, squares[column] = square;
}

// Until the last part, `mean` and `deviation` hold the running sums.
KERNEL merge_moments(int part, int parts, int rows, const float* sums, const float* squares, float* mean, float* deviation) {
    int i = thread_x();
    if (i >= FEATURES) return;
    float sum = sums[i], square = squares[i];
    if (part > 0) sum += mean[i], square += deviation[i];
    if (part == parts - 1) sum /= rows, square = sqrtf(fmaf(-sum, sum, square / rows));
    mean[i] = sum, deviation[i] = square;
}

KERNEL standardise(int rows, const float* x, const float* mean, const float* deviation, float* z) {
    int i = thread_x();
    if (i < rows * FEATURES) z[i] = (x[i] - mean[i % FEATURES]) / deviation[i % FEATURES];
}

KERNEL scores(int rows, int first, const float* x, const float* weights, float* out) {
    int i = thread_x();
    if (i < rows * CLASSES) out[first * CLASSES + i] = score(i, x, weights);
}

KERNEL biased_scores(int rows, int first, const float* x, const float* weights, const float* bias, float* out) {
    int i = thread_x();
    if (i < rows * CLASSES) out[first * CLASSES + i] = bias[i % CLASSES] + score(i, x, weights);
}

KERNEL add_bias(int rows, const float* bias, float* x) {
    int i = thread_x();
    if (i < rows * CLASSES) x[i] += bias[i % CLASSES];
}

KERNEL softmax(int rows, float* x) {
    int row = thread_x();
    if (row >= rows) return;
    float sum = 0;
    for (int c = 0; c < CLASSES; c++) sum += expf(x[row * CLASSES + c]);
    for (int c = 0; c < CLASSES; c++) x[row * CLASSES + c] = expf(x[row * CLASSES + c]) / sum;
}

KERNEL row_max(int rows, const float* x, float* out) {
    int row = thread_x();
    if (row >= rows) return;
    float most = x[row * CLASSES];
    for (int c = 1; c < CLASSES; c++) most = fmaxf(most, x[row * CLASSES + c]);
    out[row] = most;
}

KERNEL row_log_sum_exp(int rows, const float* x, const float* most, float* out) {
    int row = thread_x();
    if (row >= rows) return;
    float sum = 0;
    for (int c = 0; c < CLASSES; c++) sum += expf(x[row * CLASSES + c] - most[row]);
    out[row] = most[row] + logf(sum);
}

KERNEL exp_less_row(int rows, const float* less, float* x) {
    int i = thread_x();
    if (i < rows * CLASSES) x[i] = expf(x[i] - less[i / CLASSES]);
}

KERNEL best_class(int rows, const float* x, const float* y, float* out) {
    int row = thread_x(), best = 0;
    if (row >= rows) return;
    float most = -1;
    for (int c = 0; c < CLASSES; c++) {
        float value = x[row * CLASSES + c] + y[row * CLASSES + c];
        if (value > most) most = value, best = c;
    }
    out[row] = best;
}
