/* The state of a running launch, and how an instruction reaches its registers and fails.
 *
 * A launch has resident blocks, a block has warps, and a warp has paths: sets of lanes that are at
 * one instruction in one frame. All of it belongs to the thread that called ptx_run. */
#ifndef TGSIM_PTX_MACHINE_H
#define TGSIM_PTX_MACHINE_H

#include "program.h"

#include <setjmp.h>

enum { MAX_WARPS = 32, BARRIERS = 16, CACHED_RANGES = 8, POISON = 0xfb };

/* One call of a function, by some lanes of a warp. */
struct frame {
    const struct function *function;
    struct frame *caller;
    const struct instruction *call;
    uint32_t depth;
    uint32_t lanes;                    /* those that have not returned */
    uint32_t local_start, local_bytes; /* its part of each lane's local space */
    char *registers, *locals;
};

enum wait { RUNNABLE, SPINNING, AT_COLLECTIVE, AT_BARRIER };

struct path {
    const struct instruction *next;
    struct frame *frame;
    uint32_t lanes;
    enum wait wait;
};

struct warp {
    char *bases[2]; /* the frame's registers, and its function's pool */
    struct frame *frame;
    struct run *run;
    struct block *block;
    uint32_t index; /* in the block */
    uint32_t live, carry;
    uint32_t patience; /* runs out when the warp seems to wait for somebody */
    bool started;
    struct barrier *barrier; /* where the whole warp waits */
    uint64_t awaited_phase;  /* of the cluster's barrier */
    size_t path_count;
    struct path paths[LANES];
    uint32_t thread_index[3][LANES];
};

struct barrier {
    uint32_t arrived, expected; /* in threads, by whole warps; 0 expects every live warp */
    uint32_t votes, voters;
};

struct block {
    struct cluster *cluster;
    uint32_t index[3], index_in_cluster[3];
    uint32_t warp_count, live_warps;
    struct barrier barriers[BARRIERS];
    struct warp *warps;
    char *shared;
};

/* Blocks that become resident together. Without a cluster shape, that is one. */
struct cluster {
    uint32_t live_warps, arrived_warps;
    uint64_t phase;
    uint64_t key; /* shuffles its warps */
    struct block blocks[];
};

struct run {
    struct ptx_kernel *kernel;
    const struct program *program;
    const struct ptx_launch *launch;
    struct ptx_result *result;
    struct workspace *workspace;
    uint32_t clusters[3], cluster_shape[3], blocks_per_cluster, threads_per_block;
    uint32_t dynamic_shared_start, shared_bytes;
    uint64_t key;          /* the seed, mixed with the shape */
    uint64_t releases;     /* counts barriers passed */
    uint32_t lane_order;   /* atomics take lanes in the order of their number xor this */
    uint64_t changes;      /* counts what a waiting warp could notice, apart from stores */
    char *params;          /* an aligned copy */
    uint32_t grid_sync[2]; /* what cooperative groups expect the driver to provide */
    struct ptx_range ranges[CACHED_RANGES];
    size_t next_range;
    LIST_OF(struct cluster *) resident;
    jmp_buf fault;
};

enum { PATIENCE = 1 << 20, POLL_COST = PATIENCE / 16 };

static inline void lose_patience(struct warp *warp, uint32_t amount) {
    warp->patience -= amount < warp->patience ? amount : warp->patience;
}

#define FOR_EACH_LANE(lane, lanes)                                   \
    for (uint32_t lane##_rest = (lanes), lane;                       \
         lane##_rest && ((lane) = __builtin_ctz(lane##_rest), true); \
         lane##_rest &= lane##_rest - 1)

static inline void enter_frame(struct warp *warp, struct frame *frame) {
    warp->frame = frame;
    warp->bases[0] = frame->registers;
    warp->bases[IN_POOL] = frame->function->pool;
}

static inline void *lanes_of(const struct warp *warp, operand place) {
    return warp->bases[place & IN_POOL] + (place & ~(operand)OPERAND_TAGS);
}

static inline uint64_t read_lane(const struct warp *warp, operand place, unsigned lane) {
    const void *lanes = lanes_of(warp, place);
    return place & IS_WIDE ? ((const uint64_t *)lanes)[lane] : ((const uint32_t *)lanes)[lane];
}

static inline void write_lane(struct warp *warp, operand place, unsigned lane, uint64_t value) {
    if (place & IS_WIDE)
        ((uint64_t *)lanes_of(warp, place))[lane] = value;
    else
        ((uint32_t *)lanes_of(warp, place))[lane] = value;
}

static inline char *locals_of(const struct frame *frame, unsigned lane) {
    return frame->locals + (size_t)lane * frame->local_bytes;
}

/* Ends the launch. The message gains the instruction, the thread and the kernel. */
__attribute__((noreturn, format(printf, 5, 6))) void ptx_fail(const struct warp *warp,
                                                              const struct instruction *instruction,
                                                              unsigned lane, enum ptx_fault fault,
                                                              const char *format, ...);

static inline _Noreturn void fail_unsupported(const struct warp *warp,
                                              const struct instruction *instruction) {
    ptx_fail(warp, instruction, 0, PTX_FAULT_UNSUPPORTED, "unsupported instruction");
}

/* grid.c */
void ptx_run_program(struct ptx_kernel *kernel, const struct ptx_launch *launch,
                     struct ptx_result *result);

/* warp.c: runs a warp until it has ended or must wait for others. Returns whether it spins. */
bool ptx_advance_warp(struct warp *warp);

/* barrier.c: for a warp none of whose paths can run. Returns whether they now can. */
bool ptx_pass_barriers(struct warp *warp);
void ptx_retire_warp(struct warp *warp);

#endif
