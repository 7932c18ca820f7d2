/* Another tool that hooks the driver through dlsym, as GPU-sharing layers do. It says at exit how
 * many launches passed through it. */
#include <cuda.h>
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

static __typeof__(cuLaunchKernel) *next_launch;
static unsigned launches;

static CUresult launch(CUfunction kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                       unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared,
                       CUstream stream, void **parameters, void **extra) {
    launches++;
    return next_launch(kernel, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared, stream,
                       parameters, extra);
}

void *dlsym(void *library, const char *name) {
    void *(*next)(void *, const char *) = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5");
#ifdef CHAINS
    next = next(RTLD_NEXT, "dlsym");
#endif
    void *found = next(library, name);
    if (!found || library == RTLD_NEXT || strcmp(name, "cuLaunchKernel") != 0)
        return found;
    if (!next_launch)
        next_launch = found;
    return launch;
}

__attribute__((destructor)) static void report(void) {
    if (next_launch)
        fprintf(stderr, "interposer saw %u\n", launches);
}
