extern "C" __global__ void bump(unsigned* count) { count[threadIdx.x] += 1; }

extern "C" __global__ void saxpy(unsigned n, float a, const float* x, float* y) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = a * x[i] + y[i];
}

// A long chain of arithmetic in each thread, so that a small grid leaves the GPU mostly idle.
extern "C" __global__ void churn(unsigned rounds, unsigned* state) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x, x = state[i];
    for (unsigned round = 0; round < rounds; round++) x = (x ^ x >> 15) * 0x2c1b3c6du + 1;
    state[i] = x;
}

// Square matrices whose side is a multiple of 16.
extern "C" __global__ void matmul(int n, const float* a, const float* b, float* c) {
    __shared__ float left[16][16], right[16][16];
    int tx = threadIdx.x, ty = threadIdx.y, row = blockIdx.y * 16 + ty, column = blockIdx.x * 16 + tx;
    float sum = 0;
#pragma unroll 1
    for (int k = 0; k < n; k += 16) {
        left[ty][tx] = a[row * n + k + tx];
        right[ty][tx] = b[(k + ty) * n + column];
        __syncthreads();
        for (int j = 0; j < 16; j++) sum += left[ty][j] * right[j][tx];
        __syncthreads();
    }
    c[row * n + column] = sum;
}
