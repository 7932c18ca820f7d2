#include "held.h"

#include <stdlib.h>

bool held_reserve(Held *held) {
    if (!held->ops && (held->ops = malloc(MAX_HELD_OPS * sizeof(Op) + MAX_HELD_BYTES)))
        held->arguments = (uint8_t *)(held->ops + MAX_HELD_OPS);
    return held->ops != NULL;
}

void held_drop(Held *held, uint32_t count) {
    uint32_t left = held->count - count;
    if (left == 0)
        held->bytes = 0;
    else
        memmove(held->ops, held->ops + count, left * sizeof(Op));
    held->count = left;
}

const Op *held_add_launch(Held *held, const Launch *launch, uint64_t mark) {
    const Kernel *kernel = launch->token.kernel;
    uint32_t size = kernel ? kernel->arguments_size : (uint32_t)launch->buffer_size;
    Op *op = held_add(held, &launch->token, launch->grid, size, mark);
    if (launch->buffer) {
        memcpy(op->arguments, launch->buffer, launch->buffer_size);
        memset(op->arguments + launch->buffer_size, 0, size - launch->buffer_size);
    } else {
        held_pack(op, launch->parameters);
    }
    return op;
}
