/* The body of the opaque test kernels. It hashes all that it is given, its grid too, so that a
 * lost, repeated, reordered or wrongly patched launch changes the result. */

/* A NaN may be another NaN under the shim. */
__device__ inline unsigned bits_of(float value) {
    return value != value ? 0x7fc00000U : __float_as_uint(value);
}

__device__ inline void mix_into(float *out, const float *in, unsigned count, unsigned salt) {
    unsigned threads = gridDim.x * blockDim.x;
#pragma unroll 1
    for (unsigned at = blockIdx.x * blockDim.x + threadIdx.x; at < count; at += threads) {
        unsigned hash = (bits_of(out[at]) * 0x9e3779b1U ^ bits_of(in[at])) + salt + threads + at;
        hash = (hash ^ hash >> 15) * 0x85ebca6bU;
        out[at] = __uint_as_float((hash ^ hash >> 13) & 0x80ffffffU | 0x3f000000U);
    }
}
