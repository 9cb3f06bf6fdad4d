// The mistake: `<=` lets thread n write one element past the end.
__global__ void careless(unsigned n, unsigned* out) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i <= n) out[i] = i * i;
}

__global__ void careful(unsigned n, unsigned* out) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = i * i;
}
