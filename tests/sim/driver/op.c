#include "op.h"

static void fill(struct op *op, const struct op *draft) {
    *op = *draft;
    op->references = 1;
    op->data = op + 1;
    if (draft->data_size)
        memmove(op + 1, draft->data, draft->data_size);
}

struct op *op_keep(const struct op *draft) {
    struct op *op = resize(NULL, sizeof *op + draft->data_size);
    fill(op, draft);
    return op;
}

struct op *op_share(struct op *op) {
    op->references++;
    return op;
}

void op_release(struct op *op) {
    if (--op->references == 0)
        free(op);
}

void op_replace(struct op **kept, const struct op *draft) {
    struct op *old = *kept;
    if (old->references == 1 && old->data_size == draft->data_size) {
        fill(old, draft);
        return;
    }
    *kept = op_keep(draft);
    op_release(old);
}
