#include <stdio.h>
#include <stdlib.h>
#include <warpbox.h>

#include "kernels.ptx.h"

enum { LARGE = 50 << 20 };

static wb_module module;

static wb_kernel find(const char *name) {
    wb_kernel kernel;
    wb_check(wb_find_kernel(&kernel, module, name));
    return kernel;
}

static void print(const char *label, wb_buffer v) {
    uint32_t values[8];
    wb_check(wb_read(v, 0, values, 8));
    printf("%s:", label);
    for (int i = 0; i < 8; i++) printf(" %u", values[i]);
    printf("\n");
}

static wb_status add(wb_buffer buffer, uint64_t start, uint64_t length, uint32_t threads, int value) {
    WB_AUTO(wb_buffer, view);
    WB_TRY(wb_slice(&view, buffer, start, length));
    return wb_launch(find("add"), wb_grid(1, threads), view, value);
}

static void launches(void) {
    float xs[1000];
    float ys[1000];
    for (int i = 0; i < 1000; i++) {
        xs[i] = (float)i;
        ys[i] = 2;
    }
    WB_AUTO(wb_buffer, x);
    WB_AUTO(wb_buffer, y);
    wb_check(wb_from_array(&x, xs, 1000));
    wb_check(wb_from_array(&y, ys, 1000));
    wb_check(wb_launch(find("saxpy"), wb_covering(1000), 1000, 3, x, y));
    wb_check(wb_read(y, 0, ys, 1000));
    printf("launch: %g %g %g\n", ys[0], ys[1], ys[999]);

    int64_t sum = 0;
    WB_AUTO(wb_buffer, out);
    wb_check(wb_zeroed(&out, int64_t, 1));
    wb_check(wb_launch(find("mix"), wb_grid(1, 1), -5000000000, 0.5, -3, 60000, out));
    wb_check(wb_read(out, 0, &sum, 1));
    printf("numbers: %lld\n", sum);
}

static void views(void) {
    uint32_t one = 1;
    WB_AUTO(wb_buffer, v);
    WB_AUTO(wb_buffer, frozen);
    wb_check(wb_zeroed(&v, uint32_t, 8));
    wb_check(add(v, 2, 3, 3, 7));
    print("views", v);
    wb_check(wb_read_only(&frozen, v));
    printf("read-only: %s\n", wb_status_name(wb_write(frozen, 0, &one, 1)));
    printf("range: %s\n", wb_status_name(add(v, 6, 3, 3, 1)));

    uint32_t values[8];
    wb_check(add(v, 0, 4, 5, 1));
    wb_status fault = wb_read(v, 0, values, 8);
    printf("fault: %s %s\n", wb_status_name(fault), wb_error_detail("kernel"));
    wb_check(wb_fill(v, &one));
    print("mended", v);

    WB_AUTO(wb_buffer, kept);
    WB_AUTO(wb_buffer, gone);
    wb_check(wb_store_put("v", v));
    wb_check(wb_store_get(&kept, "v", uint32_t));
    wb_check(wb_store_remove("v"));
    wb_check(wb_read(kept, 0, values, 1));
    bool is_absent = wb_store_get(&gone, "v", uint32_t) == WB_NOT_FOUND;
    printf("store: %llu %u %s\n", kept.length, values[0], is_absent ? "absent" : "present");
}

static wb_status record(wb_plan *plan) {
    WB_AUTO(wb_buffer, x);
    WB_AUTO(wb_number, n);
    WB_AUTO(wb_buffer, temporary);
    WB_TRY(wb_plan_start());
    WB_TRY(wb_buffer_input(&x, uint32_t, 4));
    WB_TRY(wb_number_input(&n));
    WB_TRY(wb_zeroed(&temporary, uint32_t, 4));
    WB_TRY(wb_launch(find("add"), wb_grid(1, 4), temporary, n));
    WB_TRY(wb_copy(x, temporary));
    WB_TRY(wb_launch(find("add"), wb_grid(1, 4), x, 1));
    return wb_plan_finish(plan);
}

static wb_status run(wb_plan plan, wb_buffer buffer, uint64_t start, uint64_t length, int value) {
    WB_AUTO(wb_buffer, view);
    WB_TRY(wb_slice(&view, buffer, start, length));
    return wb_plan_run(plan, view, value);
}

static void plans(void) {
    WB_AUTO(wb_plan, recorded);
    WB_AUTO(wb_plan, plan);
    WB_AUTO(wb_buffer, v);
    wb_check(wb_zeroed(&v, uint32_t, 8));
    wb_check(record(&recorded));
    wb_check(wb_store_put_plan("p", recorded));
    wb_check(wb_store_get_plan(&plan, "p"));
    wb_check(run(plan, v, 0, 4, 10));
    wb_check(run(plan, v, 4, 4, 20));
    print("plan", v);
    wb_status refusal = run(plan, v, 0, 2, 30);
    printf("shorter: %s %s\n", wb_status_name(refusal), wb_error_detail("step"));
}

static void limits(void) {
    WB_AUTO(wb_buffer, huge);
    printf("quota: %s\n", wb_status_name(wb_zeroed(&huge, uint8_t, 300 << 20)));

    WB_AUTO(wb_buffer, flag);
    wb_check(wb_zeroed(&flag, uint32_t, 1));
    wb_check(wb_launch(find("spin"), wb_grid(1, 1), flag));
    printf("timeout: %s\n", wb_status_name(wb_synchronize()));
}

static void transfer(void) {
    uint32_t *values = calloc(LARGE, sizeof *values);
    uint32_t *back = calloc(LARGE, sizeof *back);
    if (!values || !back) abort();
    for (uint32_t i = 0; i < LARGE; i++) values[i] = i % 251;
    WB_AUTO(wb_buffer, large);
    wb_check(wb_from_array(&large, values, LARGE));
    wb_check(add(large, LARGE - 256, 256, 256, 1));
    wb_check(wb_read(large, 0, back, LARGE));
    uint32_t sum = 0;
    for (size_t i = 0; i < LARGE; i += 4099) sum += back[i];
    printf("transfer: %llu %u %u\n", large.length, sum, back[LARGE - 1]);
    free(values);
    free(back);
}

int main(void) {
    wb_check(wb_module_from_ptx(&module, kernels_ptx));
    launches();
    views();
    plans();
    limits();
    transfer();
    WB_AUTO(wb_buffer, again);
    wb_check(wb_zeroed(&again, uint32_t, LARGE));
    printf("released: %llu\n", again.length);
    return 0;
}
