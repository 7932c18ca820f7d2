/* Capture's state, and its fast path.
 *
 * Most launches change nothing but a position: they are cold and begin no trace, or they are the
 * predicted op and complete no chunk. capture.c works out how many such may follow, and they are
 * then taken inline, in the hook. Only capture.c touches anything else here. */
#ifndef TGSHIM_QUEUE_H
#define TGSHIM_QUEUE_H

#include "driver/real.h"
#include "held.h"
#include "lock.h"
#include "pointwise/lifetimes.h"
#include "predict.h"
#include "report/events.h"

typedef struct {
    Lock lock;
    uint32_t quick_ops; /* how many more the fast path may take */

    /* The held ops are always the last ones before `position` in `trace`. */
    Trace *trace; /* that the program is following, or NULL */
    uint32_t position;
    Held held;
} Queue;

extern HIDDEN Queue queue;

typedef enum { QUICK_DECLINED, QUICK_HELD, QUICK_FORWARD } Quick;

/* A kernel launch with a pointer to each argument, in a form that stays in registers. */
typedef struct {
    CUfunction handle;
    Dimensions grid, block;
    unsigned shared_bytes;
    uint64_t attributes; /* as in a token */
    CUstream stream;
    void *const *parameters;
} PlainLaunch;

static ALWAYS_INLINE Quick queue_take(PlainLaunch launch, CUcontext context) {
    Kernel *kernel = *kernel_cache_slot(launch.handle);
    if (UNLIKELY(!queue.quick_ops || !kernel || kernel->handle != launch.handle ||
                 kernel->context != context || context != recording.context ||
                 launch.stream != recording.stream))
        return QUICK_DECLINED;
    Dimensions block = launch.block;
    const Token token = {
        .words = {(uintptr_t)kernel, block.x | block.y << 16 | (uint64_t)block.z << 32,
                  launch.shared_bytes | (uint64_t)kernel->settings << 32, launch.attributes}};
    uint64_t mark = lifetimes_now();
    const Trace *trace = queue.trace;
    if (!trace) {
        if (predict_may_cycle(kernel))
            return QUICK_DECLINED;
        queue.quick_ops--;
        predict_append(&token, mark);
        report_ran(kernel);
        return QUICK_FORWARD;
    }
    if (UNLIKELY(!token_equal(&trace->tokens[queue.position], &token) ||
                 !launch_fits(launch.grid, block) || !launch.parameters))
        return QUICK_DECLINED;
    queue.quick_ops--;
    queue.position++;
    predict_record(&token, mark);
    held_pack(held_add(&queue.held, &token, launch.grid, kernel->arguments_size, mark),
              launch.parameters);
    return QUICK_HELD;
}

/* After QUICK_DECLINED nothing has changed, and the launch is for capture_launch(). */
static ALWAYS_INLINE Quick capture_quickly(PlainLaunch launch) {
    CUcontext context = NULL;
    real.cuCtxGetCurrent(&context);
    if (UNLIKELY(!lock_try(&queue.lock)))
        return QUICK_DECLINED;
    Quick verdict = queue_take(launch, context);
    lock_give(&queue.lock);
    return verdict;
}

#endif
