/* Events. Their times are the host's, taken when the stream gets to them: they order, no more. */
#ifndef TGSIM_EVENT_H
#define TGSIM_EVENT_H

#include "queue.h"

struct CUevent_st {
    CUcontext context;
    unsigned flags;
    struct mark mark; /* of the last record; no stream if there has been none */
    uint64_t time_ns;

    uint64_t capture_id; /* not zero if the last record was captured */
    struct frontier frontier;

    struct shared_event *shared; /* for CU_EVENT_INTERPROCESS */
    int file;
};

CUresult event_check(CUevent event);
void events_release(CUcontext context);

/* Both take an open stream; the second one that is not being captured. */
void event_record(CUevent event, CUstream stream);
void event_make_wait(CUevent event, CUstream stream);

void event_complete(CUevent event, uint64_t ticket);

#endif
