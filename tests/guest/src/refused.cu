// The guard accepts `add`, and refuses the other kernels.

__device__ unsigned total = 5;
__constant__ unsigned factor = 2;

__device__ __noinline__ unsigned fibonacci(unsigned n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
__device__ __noinline__ unsigned square(unsigned n) { return n * n; }
__device__ unsigned (*chosen)(unsigned) = fibonacci;

extern "C" __global__ void add(unsigned n) { total += n; }

extern "C" __global__ void add_chosen(unsigned n) { total += factor * chosen(n); }

extern "C" __global__ void choose_square() { chosen = square; }

extern "C" __global__ void linger(unsigned milliseconds) {
    unsigned long long start, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    now = start;
    for (unsigned rounds = 0; rounds < 1 << 27 && now - start < milliseconds * 1000000ull; rounds++)
        asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
}
