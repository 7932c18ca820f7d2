/* The allocations and frees that PyTorch's allocator reports, in a lock-free ring. A mark is a
 * place in that ring, and orders an op among the reports. */
#ifndef TGSHIM_POINTWISE_LIFETIMES_H
#define TGSHIM_POINTWISE_LIFETIMES_H

#include "base.h"

#include <stdatomic.h>

extern _Atomic uint64_t lifetimes_head;

static inline uint64_t lifetimes_now(void) {
    return atomic_load_explicit(&lifetimes_head, memory_order_acquire);
}

#endif
