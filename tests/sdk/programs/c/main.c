// What the conformance scenario leaves out. It is C and C++ alike.

#include <stdio.h>
#include <warpbox.h>

#include "kernels.ptx.h"

#ifdef __cplusplus
#define NOTHING nullptr
#else
#define NOTHING NULL
#endif

typedef struct {
    uint64_t out;
    int32_t count;
    float value;
} job;

static void print(const char *label, wb_buffer buffer) {
    float values[4];
    wb_check(wb_read(buffer, 0, values, 4));
    printf("%s: %g %g %g %g\n", label, values[0], values[1], values[2], values[3]);
}

static void refusals(wb_module module, wb_kernel put, wb_buffer x) {
    int32_t integer = 0;
    wb_shape one = wb_grid(1, 1);
    WB_AUTO(wb_kernel, unnamed);
    WB_AUTO(wb_buffer, freed);
    wb_check(wb_zeroed(&freed, float, 1));
    wb_free(&freed);
    const wb_status outcomes[] = {
        wb_launch(put, one, x, NOTHING, 256, 1),
        wb_launch(put, one, x, NOTHING, 1.5, 1),
        wb_launch(put, one, x, NOTHING, 1, 1e300),
        wb_launch(put, one, 64, NOTHING, 1, 1),
        wb_launch(put, one),
        wb_launch(put, one, freed, NOTHING, 1, 1),
        wb_read(x, 0, &integer, 1),
        wb_find_kernel(&unnamed, module, "\xff"),
    };
    int refused = 0;
    for (int i = 0; i < 8; i++) refused += outcomes[i] == WB_INVALID_ARGUMENT;
    printf("refused: %d of 8\n", refused);
}

static void arguments(void) {
    WB_AUTO(wb_module, module);
    WB_AUTO(wb_kernel, fill);
    WB_AUTO(wb_kernel, put);
    WB_AUTO(wb_buffer, x);
    wb_check(wb_module_from_ptx(&module, kernels_ptx));
    wb_check(wb_find_kernel(&fill, module, "fill"));
    wb_check(wb_find_kernel(&put, module, "put"));
    wb_check(wb_zeroed(&x, float, 4));
    job two = {0, 2, 2.5F};
    wb_pointer_field out = {offsetof(job, out), x, 1};
    wb_check(wb_launch(fill, wb_grid(1, 4), wb_struct(&two, &out, 1)));
    print("struct", x);
    uint64_t elapsed = 0;
    bool is_ready = false;
    wb_check(wb_launch_timed(&elapsed, put, wb_grid(1, 1), wb_at(x, 3), NOTHING, -3, 2));
    print("pointer", x);
    wb_check(wb_wait(x));
    wb_check(wb_is_ready(&is_ready, x));
    printf("timed: %s\n", elapsed > 0 && is_ready ? "yes" : "no");

    uint32_t word = 0;
    WB_AUTO(wb_buffer, calls);
    wb_check(wb_variable(&calls, module, "calls", uint32_t));
    wb_check(wb_read(calls, 0, &word, 1));
    printf("variable: %u\n", word);
    refusals(module, put, x);

    WB_AUTO(wb_buffer, head);
    WB_AUTO(wb_buffer, tail);
    WB_AUTO(wb_buffer, bits);
    wb_check(wb_slice(&head, x, 0, 3));
    wb_check(wb_slice(&tail, x, 1, 3));
    wb_check(wb_copy(tail, head));
    print("copy", x);
    wb_check(wb_cast(&bits, x, uint32_t));
    wb_check(wb_read(bits, 3, &word, 1));
    printf("cast: %u\n", word);
}

static void types(void) {
    WB_AUTO(wb_module, module);
    WB_AUTO(wb_kernel, widen);
    WB_AUTO(wb_buffer, x);
    WB_AUTO(wb_buffer, bytes);
    WB_AUTO(wb_buffer, doubles);
    wb_shape one = wb_grid(1, 1);
    wb_bf16 unit = {0x3f80};
    wb_check(wb_module_from_ptx(&module, kernels_ptx));
    wb_check(wb_find_kernel(&widen, module, "widen"));
    wb_check(wb_zeroed(&x, float, 4));
    wb_check(wb_cast(&bytes, x, uint8_t));
    wb_check(wb_launch(widen, one, x, 0.75));
    wb_check(wb_launch(widen, one, wb_at(x, 1), 2));
    wb_check(wb_launch(widen, one, wb_at(x, 2), unit));
    wb_check(wb_launch(widen, one, wb_at(bytes, 12), 3.0F));
    print("types", x);
    wb_check(wb_zeroed(&doubles, double, 1));
    if (wb_launch(widen, one, doubles, 1) == WB_INVALID_ARGUMENT) {
        printf("wrong elements: %s\n", wb_error_detail("kind"));
    }
}

static void sources(void) {
    const char *flags[] = {"-DTEN=10", NULL};
    const char *headers[] = {"two.h", "#define TWO 2", NULL};
    const char *instantiations[] = {"set<30>", NULL};
    wb_cuda_options options = {flags, headers, instantiations};
    const char *source =
        "#include \"two.h\"\ntemplate <int N> __global__ void set(int* x) { *x = N + TEN + TWO; }";
    int answer = 0;
    WB_AUTO(wb_module, module);
    WB_AUTO(wb_kernel, set);
    WB_AUTO(wb_buffer, x);
    wb_check(wb_module_from_cuda(&module, source, &options));
    wb_check(wb_find_kernel(&set, module, "set<30>"));
    wb_check(wb_from_array(&x, &answer, 1));
    wb_check(wb_launch(set, wb_grid(1, 1), x));
    wb_check(wb_read(x, 0, &answer, 1));
    printf("cuda: %d\n", answer);

    uint8_t bytes[2];
    WB_AUTO(wb_buffer, file);
    wb_check(wb_load_file(&file, "/data/abc.txt", 1, WB_TO_END, uint8_t));
    wb_check(wb_read(file, 0, bytes, file.length));
    printf("file: %d %d\n", bytes[0], bytes[1]);
}

static void products(void) {
    const float numbers[] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12};
    WB_AUTO(wb_buffer, a);
    WB_AUTO(wb_buffer, b);
    WB_AUTO(wb_buffer, c);
    wb_check(wb_from_array(&a, numbers, 6));
    wb_check(wb_from_array(&b, numbers + 6, 6));
    wb_check(wb_zeroed(&c, float, 4));
    wb_check(wb_matmul(2, 2, 3, a, b, c));
    print("matmul", c);
    wb_product product = {2, 2, 3, 1, 1, 0};
    wb_matrix matrices[] = {{a, false, 0, 0}, {a, true, 0, 0}, {c, false, 0, 0}};
    wb_check(wb_gemm(product, matrices[0], matrices[1], matrices[2]));
    print("transposed", c);

    // 2 * 0.5 as halves, and 1 * 2 as bfloats.
    wb_f16 halves[] = {{0x4000}, {0x3800}, {0}};
    wb_bf16 bfloats[] = {{0x3f80}, {0x4000}, {0}};
    wb_buffer h[3];
    wb_buffer f[3];
    for (int i = 0; i < 3; i++) {
        wb_check(wb_from_array(&h[i], halves + i, 1));
        wb_check(wb_from_array(&f[i], bfloats + i, 1));
    }
    wb_check(wb_matmul(1, 1, 1, h[0], h[1], h[2]));
    wb_check(wb_matmul(1, 1, 1, f[0], f[1], f[2]));
    wb_check(wb_read(h[2], 0, halves, 1));
    wb_check(wb_read(f[2], 0, bfloats, 1));
    printf("halves: %x %x\n", halves[0].bits, bfloats[0].bits);
}

int main(void) {
    arguments();
    types();
    sources();
    products();
    printf("limits: %u %llu\n", wb_limits().max_threads_per_block, wb_limits().memory_quota_bytes);
    return 0;
}
