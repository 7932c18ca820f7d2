/* Stream capture, and the calls that it forbids. Each refusal also invalidates the capture. */
#ifndef TGSIM_CAPTURE_H
#define TGSIM_CAPTURE_H

#include "queue.h"

CUresult capture_add(CUstream stream, const struct op *draft);
void capture_record(CUstream stream, CUevent event);
CUresult capture_wait(CUstream stream, CUevent event);
void capture_abandon(CUstream stream); /* it is being destroyed */

/* Refuses an invalidated stream, and the legacy one while a blocking stream is being captured. */
CUresult capture_check_use(CUstream stream);
CUresult capture_forbid_on(CUstream stream);
CUresult capture_forbid_in(CUcontext context);
CUresult capture_forbid_event(CUevent event);
/* For allocations, frees, queries and waits, by the rules of cuThreadExchangeStreamCaptureMode. */
CUresult capture_forbid_unsafe_call(void);

#endif
