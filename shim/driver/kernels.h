/* What the shim knows about each kernel handle. A Kernel lives until code is unloaded or a context
 * is destroyed; every trace is dropped and fuse_forget() is called before that. */
#ifndef TGSHIM_DRIVER_KERNELS_H
#define TGSHIM_DRIVER_KERNELS_H

#include "base.h"
#include "report/reasons.h"

#include <cuda.h>

enum { KERNEL_MAX_PARAMETERS = 512 };

typedef struct {
    uint16_t offset, size;
} Parameter;

typedef struct Kernel {
    CUfunction handle;   /* as the program launches it: a CUfunction, or a CUkernel cast to one */
    CUfunction function; /* the same kernel in `context` */
    CUcontext context;
    const char *name; /* mangled */
    Reason refusal;   /* why it is never held, or REASON_NONE */
    uint64_t origin;  /* the build of its code, as origin.h gives it; 0 is unknown */
    uint32_t settings;
    uint32_t arguments_size;
    uint32_t parameter_count;
    const Parameter *parameters;
    uint64_t *launches; /* the report's counter; starts as NULL */

    /* The recogniser's memo, guarded by the queue's lock. The recogniser owns what it points at. */
    struct Recognised *recognised;
    bool examined;
} Kernel;

/* Describes a function of the shim's own, loaded in the current context. NULL on failure.
 * It needs no lock, and the caller frees it with kernel_free(). */
Kernel *kernel_adopt(CUfunction function);
void kernel_free(Kernel *kernel);

#endif
