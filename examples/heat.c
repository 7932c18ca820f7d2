/* An ordinary CUDA C program, which knows nothing of tgshim: many short launches, and now and then
 * a value read back.
 *
 *     tgshim run --stats build/examples/heat
 */
#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>

enum { CELLS = 1024, BLOCK = 256, ROUNDS = 60, LAUNCHES_A_ROUND = 40 };

static const char ptx[] =
#include "examples/heat.ptx.inc"
    ;

static void check(CUresult result) {
    if (result != CUDA_SUCCESS) {
        fprintf(stderr, "heat: CUDA error %d\n", result);
        exit(1);
    }
}

int main(void) {
    CUcontext context;
    CUmodule module;
    CUfunction diffuse;
    check(cuInit(0));
    check(cuDevicePrimaryCtxRetain(&context, 0));
    check(cuCtxSetCurrent(context));
    check(cuModuleLoadData(&module, ptx));
    check(cuModuleGetFunction(&diffuse, module, "diffuse"));

    static const float start[CELLS] = {1000};
    CUdeviceptr rings[2];
    check(cuMemAlloc(&rings[0], sizeof start));
    check(cuMemAlloc(&rings[1], sizeof start));
    check(cuMemcpyHtoD(rings[0], start, sizeof start));

    unsigned count = CELLS;
    for (int round = 1; round <= ROUNDS; round++) {
        for (int launch = 0; launch < LAUNCHES_A_ROUND; launch++) {
            void *arguments[] = {&rings[(launch + 1) % 2], &rings[launch % 2], &count};
            check(cuLaunchKernel(diffuse, CELLS / BLOCK, 1, 1, BLOCK, 1, 1, 0, 0, arguments, NULL));
        }
        float peak;
        check(cuMemcpyDtoH(&peak, rings[0], sizeof peak)); /* the host waits here: a break */
        if (round % 20 == 0)
            printf("round %d: peak %.9g\n", round, peak);
    }
    return 0;
}
