#include "future.h"

#include <stdbool.h>
#include <string.h>

FutureCall cuFutureCall;
__typeof__(cuGetProcAddress) older_get_proc_address;

CUresult cuFutureCall(double *sum, long int1, long int2, long int3, long int4, long int5, long int6,
                      double real1, double real2, double real3, double real4, double real5,
                      double real6, double real7, double real8, double real9) {
    double values[] = {int1,  int2,  int3,  int4,  int5,  int6,  real1, real2,
                       real3, real4, real5, real6, real7, real8, real9};
    *sum = 0;
    for (size_t at = 0; at < sizeof values / sizeof *values; at++)
        *sum = *sum * 3 + values[at];
    return cuCtxSynchronize();
}

/* In the newest version, an op, a harmless call and a teardown have that signature too. */
CUresult cuGetProcAddress(const char *name, void **function, int version, cuuint64_t flags,
                          CUdriverProcAddressQueryResult *status) {
    static const char *const changed[] = {"cuFutureCall", "cuLaunchKernel", "cuCtxGetFlags",
                                          "cuModuleUnload"};
    for (size_t at = 0; version >= FUTURE_VERSION && at < sizeof changed / sizeof *changed; at++) {
        if (strcmp(name, changed[at]) == 0) {
            *function = (void *)cuFutureCall;
            return CUDA_SUCCESS;
        }
    }
    return older_get_proc_address(name, function, version, flags, status);
}
