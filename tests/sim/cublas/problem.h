/* The argument of the one kernel behind every cuBLAS call, shared by host and device code:
 * D = activation(alpha * A * B + beta * C + bias), for each of a batch. */
#ifndef TGSIM_CUBLAS_PROBLEM_H
#define TGSIM_CUBLAS_PROBLEM_H

/* name, then the types of A and B, of C and D, and of sums and scalars, as device and as CUDA types
 */
/* clang-format off */
#define GEMM_KERNELS(X) \
    X(f32, float, float, float, CUDA_R_32F, CUDA_R_32F, CUDA_R_32F) \
    X(f64, double, double, double, CUDA_R_64F, CUDA_R_64F, CUDA_R_64F) \
    X(f16, Half, Half, float, CUDA_R_16F, CUDA_R_16F, CUDA_R_32F) \
    X(f16_f32, Half, float, float, CUDA_R_16F, CUDA_R_32F, CUDA_R_32F) \
    X(f16_f16, Half, Half, Half, CUDA_R_16F, CUDA_R_16F, CUDA_R_16F) \
    X(bf16, Bfloat, Bfloat, float, CUDA_R_16BF, CUDA_R_16BF, CUDA_R_32F) \
    X(bf16_f32, Bfloat, float, float, CUDA_R_16BF, CUDA_R_32F, CUDA_R_32F) \
    X(i8, signed char, int, int, CUDA_R_8I, CUDA_R_32I, CUDA_R_32I) \
    X(c32, Complex<float>, Complex<float>, Complex<float>, CUDA_C_32F, CUDA_C_32F, CUDA_C_32F) \
    X(c64, Complex<double>, Complex<double>, Complex<double>, CUDA_C_64F, CUDA_C_64F, CUDA_C_64F)
/* clang-format on */

/* A block is one warp, and each of its threads sums a square of the block's tile. */
enum { SQUARE = 4, THREAD_ROWS = 8, THREAD_COLUMNS = 4 };
enum { TILE_ROWS = THREAD_ROWS * SQUARE, TILE_COLUMNS = THREAD_COLUMNS * SQUARE };

struct matrix {
    const void *data;
    long long row_stride, column_stride, batch_stride; /* in elements */
    long long conjugate;
};

struct scalar {
    const void *on_device; /* or NULL, and then: */
    double value[2];       /* the bytes of the scalar, whatever its type */
};

enum activation { IDENTITY, RELU, GELU };

struct problem {
    struct matrix a, b, c, d;
    struct scalar alpha, beta;
    const void *bias; /* one for each row of D, or NULL */
    int rows, columns, depth, batches;
    enum activation activation;
    int unused; /* in place of padding, which would make runs differ */
};

#endif
