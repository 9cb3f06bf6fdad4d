// The values of benches/workloads/src/random.rs, from the `first` on.
__global__ void units(unsigned n, unsigned long long first, float* out) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    unsigned long long z = 1 + (first + i + 1) * 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    out[i] = (float)((z ^ z >> 31) >> 40) / (1 << 24);
}
