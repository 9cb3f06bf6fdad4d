// Each formula as one kernel. CuPy compiles and launches these, with no guard.

__device__ double N(double x) { return (1 + erf(x * 0.7071067811865476)) * 0.5; }

extern "C" __global__ void black_scholes(int n, const double* __restrict__ S, const double* __restrict__ K,
                                         const double* __restrict__ T, const double* __restrict__ r,
                                         const double* __restrict__ v, double* __restrict__ call,
                                         double* __restrict__ put) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    double spread = v[i] * sqrt(T[i]);
    double d = (log(S[i] / K[i]) + (r[i] + v[i] * v[i] * 0.5) * T[i]) / spread;
    double D = K[i] * exp(-r[i] * T[i]);
    double price = S[i] * N(d) - D * N(d - spread);
    call[i] = price;
    put[i] = price - S[i] + D;
}

extern "C" __global__ void haversine(int n, const double* __restrict__ p, const double* __restrict__ q,
                                     double* __restrict__ miles) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    double north = sin((p[i] - 0.7098) * 0.5), east = sin((q[i] - 1.2389) * 0.5);
    miles[i] = 2 * 3959 * asin(sqrt(north * north + cos(0.7098) * cos(p[i]) * east * east));
}

extern "C" __global__ void crime_index(int n, const double* __restrict__ P, const double* __restrict__ A,
                                       const double* __restrict__ R, double* total) {
    double sum = 0;
#pragma unroll 4
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
        double c = ((P[i] > 500000 ? 0 : P[i]) + 2 * A[i] - 2000 * R[i]) * 1e-5;
        sum += c > 0.02 ? 0.032 : c < 0.01 ? 0.005 : c;
    }
    for (int gap = 16; gap > 0; gap /= 2) sum += __shfl_down_sync(~0u, sum, gap);
    if (threadIdx.x % 32 == 0) atomicAdd(total, sum);
}
