/* One step of heat flow around a ring. */
extern "C" __global__ void diffuse(float *next, const float *now, unsigned count) {
    unsigned cell = blockIdx.x * blockDim.x + threadIdx.x;
    if (cell < count)
        next[cell] =
            0.5f * now[cell] + 0.25f * (now[(cell + 1) % count] + now[(cell + count - 1) % count]);
}
