#include "held.h"

#include <stdlib.h>

bool held_reserve(Held *held) {
    if (!held->ops && (held->ops = malloc(MAX_HELD_OPS * sizeof(Op) + MAX_HELD_BYTES + 16)))
        held->arguments = (uint8_t *)(held->ops + MAX_HELD_OPS);
    return held->ops != NULL;
}

void held_drop(Held *held, uint32_t count) {
    uint32_t left = held->count - count;
    if (left == 0)
        held->bytes = 0;
    else
        memmove(held->ops, held->ops + count, left * sizeof(Op));
    __atomic_store_n(&held->count, left, __ATOMIC_RELAXED);
}
