#define INDEX (blockIdx.x * blockDim.x + threadIdx.x)

__global__ void affine(unsigned n, unsigned seed, unsigned* out) {
    if (INDEX < n) out[INDEX] = seed + 3 * INDEX;
}

// It does not know its buffer's length.
__global__ void set(unsigned value, unsigned* out) { out[INDEX] = value; }

// Each block takes as long as its rounds do.
__global__ void work(unsigned long long rounds, unsigned* out) {
    unsigned x = INDEX;
#pragma unroll 1
    for (unsigned long long round = 0; round < rounds; round++) x = x * x + 12345;
    if (x == 0xdeadbeef) out[0] = x;
}

__device__ unsigned total;

__global__ void tally(unsigned amount) { total += amount; }

// Gives what it finds in shared memory, and leaves its mark there.
__global__ void mark(unsigned value, unsigned* found) {
    __shared__ volatile unsigned words[256];
    found[INDEX] = words[threadIdx.x];
    words[threadIdx.x] = value;
}

__global__ void say(unsigned value) { printf("the kernel says %u\n", value); }
