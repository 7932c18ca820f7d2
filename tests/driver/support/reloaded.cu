/* A name that kernels.cu has too, with other code and other parameters. */
#include "mix.cuh"

extern "C" __global__ void mix(unsigned salt, unsigned count, double more, float *out) {
    mix_into(out, out, count, salt * 31 + (unsigned)more);
}
