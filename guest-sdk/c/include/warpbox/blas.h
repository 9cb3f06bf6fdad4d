// Matrix products, on cuBLAS where the host has it.
#pragma once

#include "buffer.h"

// A matrix, or a batch of them, stored row by row. Strides count elements.
typedef struct wb_matrix {
    wb_buffer data;
    // Whether `data` holds the matrix column by column.
    bool transposed;
    // From one stored row to the next; 0 if there are no gaps.
    uint64_t row_stride;
    // From one matrix of the batch to the next; 0 if one input serves the whole batch.
    uint64_t batch_stride;
} wb_matrix;

// `a` is m by k, `b` is k by n, and `c` is m by n.
typedef struct wb_product {
    uint32_t m, n, k;
    uint32_t batches;
    double alpha, beta;
} wb_product;

// Queues `c = alpha * a * b + beta * c`, on `float`, `double`, `wb_f16` or `wb_bf16`.
WB_API wb_status wb_gemm(wb_product product, wb_matrix a, wb_matrix b, wb_matrix c);

// Queues `c = a * b` for one product with no gaps.
WB_API wb_status wb_matmul(uint32_t m, uint32_t n, uint32_t k, wb_buffer a, wb_buffer b, wb_buffer c);
