/* A map of the program's plain device memory: not managed, not host memory, not another process's,
 * and mapped at one address only. Only there do different addresses mean different bytes.
 * Every function takes the map's own lock, which is a leaf. */
#ifndef TGSHIM_DRIVER_MEMORY_H
#define TGSHIM_DRIVER_MEMORY_H

#include "base.h"

#include <cuda.h>

/* Whether all of [address, address + bytes) is plain, live and on the context's own device. */
bool memory_is_plain(CUcontext context, CUdeviceptr address, uint64_t bytes);

/* Changes whenever memory stops being plain, so an answer of true holds until then. */
uint64_t memory_generation(void);

#endif
