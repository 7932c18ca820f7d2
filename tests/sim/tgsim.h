/* What the simulated libcuda.so.1 exports beyond the driver API, for tests and for the CUPTI
 * stand-in. Look these up with dlsym: a real driver has none of them. */
#ifndef TGSIM_H
#define TGSIM_H

#include <stdbool.h>
#include <stdint.h>

/* The current value of a counter of TGSIM_REPORT, by name. All but "bytes" advance as soon as the
 * driver accepts the work, so they tell without a wait what has reached it. */
uint64_t tgsim_counter(const char *name);
/* Waits for the work that has been submitted, and writes what TGSIM_REPORT would hold now. */
void tgsim_write_report(const char *path);

/* One kernel, copy or memset that has just run. */
struct tgsim_activity {
    enum { TGSIM_KERNEL, TGSIM_COPY, TGSIM_MEMSET } kind;
    uint64_t start, end; /* CLOCK_MONOTONIC, in nanoseconds */
    uint32_t device, context, stream;
    uint32_t correlation; /* numbers the call that submitted it */
    uint32_t graph;       /* zero unless it ran from a graph */
    const char *name;
    const uint32_t *grid, *block;
    uint32_t shared_bytes;
    uint64_t bytes;
    bool from_host, to_host;
};

/* One call of the driver that is about to return. */
struct tgsim_call {
    const char *name;
    uint32_t correlation;
    const char *kernel; /* the name of the one that it launched, if any */
    const void *params; /* for cuLaunchKernel and cuLaunchKernelEx, as CUPTI lays them out */
};

struct tgsim_observer {
    void (*on_submission)(uint32_t correlation);        /* in the call, under the driver's lock */
    void (*on_activity)(const struct tgsim_activity *); /* on a stream's thread, under the lock */
    void (*on_call)(const struct tgsim_call *);         /* outside the lock */
};

/* Attaches or detaches an observer. Fails if another is attached. */
bool tgsim_observe(const struct tgsim_observer *observer, bool attach);
/* The `graph` of an executable graph's activities, or zero for a bad handle. */
uint32_t tgsim_graph_id(void *executable);

#endif
