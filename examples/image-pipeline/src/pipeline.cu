// Pictures are row-major planes of floats from 0 to 1, with a thread for each pixel.
#define EACH_PIXEL                                 \
    int x = blockIdx.x * blockDim.x + threadIdx.x; \
    int y = blockIdx.y * blockDim.y + threadIdx.y; \
    if (x >= width || y >= height) return;         \
    int i = y * width + x;

__device__ float pixel(const float* in, int width, int height, int x, int y) {
    return in[min(max(y, 0), height - 1) * width + min(max(x, 0), width - 1)];
}

// A Julia set, shaded by how soon each point escapes.
__global__ void draw(int width, int height, float* out) {
    EACH_PIXEL
    float re = (x - 0.5f * width) * 3.2f / width, im = (y - 0.5f * height) * 3.2f / width;
    int steps = 0;
    for (; steps < 160 && re * re + im * im < 4; steps++) {
        float next = re * re - im * im - 0.8f;
        im = 2 * re * im + 0.156f;
        re = next;
    }
    out[i] = sqrtf(steps / 160.0f);
}

// A Gaussian blur along one direction.
__global__ void blur(int width, int height, int dx, int dy, int radius, const float* in, float* out) {
    EACH_PIXEL
    float sum = 0, total = 0;
    for (int k = -radius; k <= radius; k++) {
        float weight = __expf(-2.0f * k * k / (radius * radius));
        sum += weight * pixel(in, width, height, x + k * dx, y + k * dy);
        total += weight;
    }
    out[i] = sum / total;
}

// The size of the Sobel gradient.
__global__ void edges(int width, int height, const float* in, float* out) {
    EACH_PIXEL
    float gx = 0, gy = 0;
    for (int k = -1; k <= 1; k++) {
        float weight = k == 0 ? 2 : 1;
        gx += weight * (pixel(in, width, height, x + 1, y + k) - pixel(in, width, height, x - 1, y + k));
        gy += weight * (pixel(in, width, height, x + k, y + 1) - pixel(in, width, height, x + k, y - 1));
    }
    out[i] = sqrtf(gx * gx + gy * gy);
}

// Floats that are not negative sort as their bits do.
__global__ void largest(int width, int height, const float* in, float* most) {
    EACH_PIXEL
    atomicMax((int*)most, __float_as_int(in[i]));
}

// A blue glow, with the picture in white and its edges in orange on top.
__global__ void compose(int width, int height, const float* picture, const float* glow, const float* outline,
                        const float* most, uchar4* out) {
    EACH_PIXEL
    float white = picture[i] * picture[i], edge = outline[i] / *most;
    float r = __saturatef(0.55f * white + 1.2f * edge);
    float g = __saturatef(0.55f * white + 0.5f * edge + 0.3f * glow[i]);
    float b = __saturatef(0.3f * white + 0.9f * glow[i] - 0.7f * edge);
    out[i] = make_uchar4(255 * r, 255 * g, 255 * b, 255);
}
