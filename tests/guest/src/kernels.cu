// None of these knows the lengths of its buffers, so too large a launch overruns them.
#define INDEX (blockIdx.x * blockDim.x + threadIdx.x)

__global__ void set(int value, int* out) { out[INDEX] = value; }

__global__ void add(const int* in, int* sum) { sum[INDEX] += in[INDEX]; }

__global__ void shifted(int distance, const int* in, int* out) { out[INDEX] = in[(int)INDEX + distance]; }

// Takes as long as its rounds do, so it ends by itself.
__global__ void spin(unsigned long long rounds, const volatile int* in, int* out) {
    int sum = 0;
#pragma unroll 1
    for (unsigned long long round = 0; round < rounds; round++) sum += in[sum & 1];
    out[0] = sum + 1;
}

__constant__ int scale = 3;
__device__ int total;

__global__ void tally(const int* in) { atomicAdd(&total, scale * in[INDEX]); }

struct Job {
    const int* in;
    short bias;
    float gain;
    int* out;
};

__global__ void job(Job job, const int* optional) {
    job.out[INDEX] = job.in[INDEX] * job.gain + job.bias + (optional ? *optional : 0);
}

__global__ void overloaded(int*) {}

__global__ void overloaded(float*) {}
