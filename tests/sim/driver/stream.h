/* Streams as the program sees them: the one way in for an op, whether it is run or captured. */
#ifndef TGSIM_STREAM_H
#define TGSIM_STREAM_H

#include "queue.h"

CUstream stream_new(CUcontext context, unsigned flags, int priority);
void streams_release(CUcontext context);

/* Turns 0 and the two special handles into streams, and checks any other. */
CUresult stream_find(CUstream *stream);
/* The same for adding work, which a fault or a capture may forbid. */
CUresult stream_open(CUstream *stream);

/* These take a stream that has been opened. */
CUresult stream_submit(CUstream stream, const struct op *draft);
CUresult stream_synchronize(CUstream stream);

#endif
