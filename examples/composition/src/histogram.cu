// `high` itself falls in the last bin. Values outside the range, and NaN, fall in none.
__global__ void histogram(unsigned n, const float* values, float low, float high, unsigned bins, unsigned* counts) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n || !(values[i] >= low && values[i] <= high)) return;
    unsigned bin = (values[i] - low) / (high - low) * bins;
    atomicAdd(&counts[min(bin, bins - 1)], 1);
}
