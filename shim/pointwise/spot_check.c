#include "pointwise/spot_check.h"

#include "pointwise/arguments.h"
#include "pointwise/launch.h"

enum { FEWEST_ELEMENTS = 64 };

/* Copies the launch's items, shortened along their outermost dimension to about `limit` elements. */
static void sample(const Ir *ir, const Launch *launch, uint64_t limit, Item *items, bool *kept) {
    FOR_EACH_LOOP (ir, launch, table, loop) {
        for (uint32_t member = 0; member < loop->member_count; member++, items++) {
            const Item *live = ir->members.at[loop->first_member + member];
            *items = *live;
            *kept++ = ir_node_of(ir, live)->kept;
            uint64_t *outermost = &items->sizes[items->rank - 1];
            uint64_t allowed = MAX(limit / (item_elements(live) / *outermost), 1);
            *outermost = MIN(*outermost, allowed);
        }
    }
}

static Op bind(const Ir *ir, const Launch *launch, Item *items, uint8_t *arguments, uint64_t rows) {
    const Wiring *wiring = launch->wiring;
    Binding binding =
        binding_start(wiring, fused_kernel_code(wiring->kernel), arguments, depth_for(rows));
    FOR_EACH_LOOP (ir, launch, table, loop) {
        Item *members[MAX_INSTRUCTIONS];
        for (uint32_t member = 0; member < loop->member_count; member++)
            members[member] = items++;
        binding_add(&binding, table, members);
    }
    return binding.op;
}

VerifyStart spot_check(const Ir *ir, const Launch *launch, uint8_t *arguments, Check *check,
                       Op *trial) {
    uint32_t count = 0;
    uint64_t limit = FEWEST_ELEMENTS, rows = 0;
    FOR_EACH_LOOP (ir, launch, table, loop) {
        const Item *first = ir->members.at[loop->first_member];
        count += loop->member_count;
        limit = MAX(limit, item_elements(first));
        rows += loop_rows(loop->body, first);
    }
    Item *items = malloc(count * (sizeof *items + sizeof(bool)));
    if (!items)
        return VERIFY_LATER;
    bool *kept = (bool *)(items + count);

    VerifyStart start = VERIFY_TOO_LARGE;
    for (; start == VERIFY_TOO_LARGE && limit >= FEWEST_ELEMENTS; limit /= 4) {
        sample(ir, launch, limit, items, kept);
        start = verify_start(launch->wiring->kernel, items, kept, count, check);
    }
    if (start == VERIFY_STARTED)
        *trial = bind(ir, launch, items, arguments, rows);
    free(items);
    return start;
}
