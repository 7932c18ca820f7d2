/* Kernels that the shim takes for PyTorch's, so that C programs reach fusion. */
#include "tensor_kernels.h"

template <int BYTES> struct Fields {
    float values[BYTES / 4];
    __device__ const float *get() const {
        return values;
    }
};

template <> struct Fields<1> {
    char unused;
    __device__ const float *get() const {
        return nullptr;
    }
};

template <int OPERANDS> struct Pointers { char *to[OPERANDS]; };

template <int OPERANDS, int BYTES> struct Closure {
    int rank;
    Divider sizes[TENSOR_MAX_RANK];
    unsigned strides[TENSOR_MAX_RANK][OPERANDS];
    Pointers<OPERANDS> pointers;
    Fields<BYTES> fields;
    void *host_side; /* nvcc adds this to a lambda that the host can call too */
};

template <int OPERANDS, typename Body>
__device__ void apply(const Pointers<OPERANDS> &pointers, const unsigned *offsets,
                      const float *field, Body body) {
    float in[OPERANDS];
    for (int operand = 1; operand < OPERANDS; operand++)
        in[operand - 1] = *(float *)(pointers.to[operand] + offsets[operand]);
    *(float *)(pointers.to[0] + offsets[0]) = body(in, field);
}

template <int OPERANDS, typename Body>
__device__ void vectorized(int count, const float *field, const Pointers<OPERANDS> &pointers,
                           Body body) {
    int end = min(count, (int)(blockIdx.x + 1) * VECTORIZED_BLOCK);
#pragma unroll 1
    for (int at = blockIdx.x * VECTORIZED_BLOCK + threadIdx.x; at < end; at += TENSOR_THREADS) {
        unsigned offsets[] = {at * 4U, at * 4U, at * 4U};
        apply(pointers, offsets, field, body);
    }
}

template <int OPERANDS, int BYTES, typename Body>
__device__ void strided(int count, const Closure<OPERANDS, BYTES> &closure, Body body) {
    int end = min(count, (int)(blockIdx.x + 1) * STRIDED_BLOCK);
#pragma unroll 1
    for (int at = blockIdx.x * STRIDED_BLOCK + threadIdx.x; at < end; at += TENSOR_THREADS) {
        unsigned offsets[OPERANDS] = {};
        unsigned rest = at;
#pragma unroll 1
        for (int axis = 0; axis < closure.rank; axis++) {
            Divider divider = closure.sizes[axis];
            unsigned quotient = (__umulhi(rest, divider.magic) + rest) >> divider.shift;
            for (int operand = 0; operand < OPERANDS; operand++)
                offsets[operand] +=
                    (rest - quotient * divider.size) * closure.strides[axis][operand];
            rest = quotient;
        }
        apply(closure.pointers, offsets, closure.fields.get(), body);
    }
}

#define BODY(result) [](const float *in, const float *field) { return result; }
#define X(symbol, functor, operands, bytes, result)                                                \
    extern "C" __global__ void VECTORIZED_NAME(functor, operands)(int count, Fields<bytes> fields, \
                                                                  Pointers<operands> pointers) {   \
        vectorized(count, fields.get(), pointers, BODY(result));                                   \
    }                                                                                              \
    extern "C" __global__ void STRIDED_NAME(functor)(                                              \
        int count, const __grid_constant__ Closure<operands, bytes> closure) {                     \
        strided(count, closure, BODY(result));                                                     \
    }
FUNCTORS(X)
