__global__ void saxpy(unsigned n, float a, const float* x, float* y) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = a * x[i] + y[i];
}

__global__ void mix(long long a, double b, signed char c, unsigned short d, long long* out) {
    *out = a + (long long)(b * 2) + c + d;
}

// It has no bounds check of its own.
__global__ void add(unsigned* x, unsigned value) {
    x[blockIdx.x * blockDim.x + threadIdx.x] += value;
}

__global__ void spin(volatile unsigned* flag) {
    while (*flag == 0) {}
}
