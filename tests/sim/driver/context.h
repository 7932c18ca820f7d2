/* Contexts. Each owns its streams, events, modules and memory, and one fault ends its useful life.
 */
#ifndef TGSIM_CONTEXT_H
#define TGSIM_CONTEXT_H

#include "base.h"

enum { MAX_PEERS = 16 };

struct CUctx_st {
    uint64_t id; /* zero once destroyed; a primary context gets a new one when it comes back */
    CUdevice device;
    unsigned flags;
    int retains;
    CUresult fault;
    CUstream legacy_stream;
    uint64_t peers[MAX_PEERS]; /* ids of the contexts whose memory its kernels may touch */
    size_t limits[CU_LIMIT_MAX];
};

CUresult device_check(CUdevice device);
CUcontext context_current(void);
CUresult context_check_alive(CUcontext context);
CUresult context_check(CUcontext context); /* alive and without a fault */
bool context_reaches(CUcontext context, CUcontext owner);

#endif
