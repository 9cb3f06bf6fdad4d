// Matrix products.

#include "internal.h"

#define NUMBER(name) WARPBOX_GPU_BLAS_NUMBER_TYPE_##name

static wb_status number_type(warpbox_gpu_blas_number_type_t *out, wb_type type) {
    if (type.kind != WB_FLOATING && type.kind != WB_BFLOATING) {
        return wb_fail(WB_INVALID_ARGUMENT,
                       "a matrix product takes buffers of float, double, wb_f16 or wb_bf16");
    }
    switch (type.size) {
    case sizeof(double): *out = NUMBER(REAL64); break;
    case sizeof(float): *out = NUMBER(REAL32); break;
    default: *out = type.kind == WB_BFLOATING ? NUMBER(BFLOAT16) : NUMBER(REAL16);
    }
    return WB_OK;
}

static wb_status pass(warpbox_gpu_blas_matrix_t *out, wb_matrix matrix, wb_type type, uint32_t rows,
                      uint32_t columns) {
    uint32_t stored_row = matrix.transposed ? rows : columns;
    uint64_t row_stride = matrix.row_stride ? matrix.row_stride : stored_row;
    *out = (warpbox_gpu_blas_matrix_t){
        {matrix.data.handle.id}, matrix.transposed, row_stride, matrix.batch_stride};
    return wb_check_type_(matrix.data, type);
}

wb_status wb_gemm(wb_product product, wb_matrix a, wb_matrix b, wb_matrix c) {
    warpbox_gpu_blas_product_t raw = {
        .m = product.m,
        .n = product.n,
        .k = product.k,
        .batches = product.batches,
        .alpha = product.alpha,
        .beta = product.beta,
    };
    warpbox_gpu_blas_matrix_t matrices[3];
    WB_TRY(pass(&matrices[2], c, c.data.type, product.m, product.n));
    WB_TRY(pass(&matrices[0], a, c.data.type, product.m, product.k));
    WB_TRY(pass(&matrices[1], b, c.data.type, product.k, product.n));
    WB_TRY(number_type(&raw.element, c.data.type));
    HOST_TRY(warpbox_gpu_blas_gemm, &raw, &matrices[0], &matrices[1], &matrices[2]);
    return WB_OK;
}

wb_status wb_matmul(uint32_t m, uint32_t n, uint32_t k, wb_buffer a, wb_buffer b, wb_buffer c) {
    wb_product product = {.m = m, .n = n, .k = k, .batches = 1, .alpha = 1};
    return wb_gemm(product, (wb_matrix){.data = a}, (wb_matrix){.data = b}, (wb_matrix){.data = c});
}
