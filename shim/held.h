/* The held ops and their arguments, in storage that is allocated once. Under the queue's lock,
 * though `count` may be read without it. */
#ifndef TGSHIM_HELD_H
#define TGSHIM_HELD_H

#include "capture.h"

#include <string.h>

enum { MAX_HELD_OPS = 1 << 14, MAX_HELD_BYTES = 48 << 20 };

typedef struct {
    uint32_t count, bytes;
    Op *ops;
    uint8_t *arguments;
} Held;

/* False when out of memory. The pages are touched only as they are needed. */
bool held_reserve(Held *held);

/* Removes the oldest ops. */
void held_drop(Held *held, uint32_t count);

static inline bool held_is_full(const Held *held) {
    return held->count == MAX_HELD_OPS || held->bytes > MAX_HELD_BYTES - OP_MAX_ARGUMENTS;
}

/* The bytes between arguments are zeroed, so that they never look like a change. */
static inline void pack_parameters(uint8_t *packed, const Kernel *kernel, void *const *values) {
    const Parameter *parameter = kernel->parameters;
    uint32_t end = 0;
    for (const Parameter *last = parameter + kernel->parameter_count; parameter < last;
         parameter++, values++) {
        uint32_t offset = parameter->offset;
        uint32_t size = parameter->size;
        if (UNLIKELY(offset - end > 8))
            memset(packed + end, 0, offset - end);
        else
            memset(packed + end, 0, 8);
        if (size == 8)
            memcpy(packed + offset, *values, 8);
        else if (size == 4)
            memcpy(packed + offset, *values, 4);
        else
            memcpy(packed + offset, *values, size);
        end = offset + size;
    }
}

/* Fills in the next op, which does not count as held until held_commit(). */
static inline Op *held_stage(Held *held, const Launch *launch, uint64_t mark) {
    const Kernel *kernel = launch->token.kernel;
    Op *op = &held->ops[held->count];
    op->token = launch->token;
    memcpy(op->grid, launch->grid, sizeof op->grid);
    op->size = kernel ? kernel->arguments_size : (uint32_t)launch->buffer_size;
    op->arguments = held->arguments + held->bytes;
    op->mark = mark;
    if (LIKELY(!launch->buffer)) {
        pack_parameters(op->arguments, kernel, launch->parameters);
    } else {
        memcpy(op->arguments, launch->buffer, launch->buffer_size);
        memset(op->arguments + launch->buffer_size, 0, op->size - launch->buffer_size);
    }
    return op;
}

static inline void held_commit(Held *held, const Op *op) {
    held->bytes += (uint32_t)align_up(op->size, 16);
    __atomic_store_n(&held->count, held->count + 1, __ATOMIC_RELAXED);
}

#endif
