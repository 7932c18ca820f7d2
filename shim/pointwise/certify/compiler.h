/* NVRTC, for the worker thread alone, outside its gate. */
#ifndef TGSHIM_POINTWISE_COMPILER_H
#define TGSHIM_POINTWISE_COMPILER_H

#include "base.h"
#include "report/reasons.h"

/* Opens NVRTC on the first call. Returns its version and build in words, or NULL, having reported
 * that there is none. */
const char *compiler_open(int driver_version, int arch);

typedef struct {
    void *cubin; /* the caller frees it */
    size_t size;
    bool spills;
    uint64_t took_ns;
    char problem[240];
} Compiled;

/* Compiles the prelude followed by `source`, to machine code for `arch` (90). */
Reason compiler_run(const char *source, int arch, Compiled *compiled);

#endif
