/* Loads and stores of a whole warp at once, where all its lanes fall inside one region. Anything
 * else, every fault included, is left to memory.c. */
#include "simd.h"

struct plan {
    _Alignas(32) uint64_t addresses[LANES]; /* an inactive lane has that of the first active one */
    uintptr_t host;
    bool uniform; /* all lanes reach the same bytes */
};

AVX2_INLINE void gather_addresses(const struct warp *warp, const struct instruction *instruction,
                                  uint32_t lanes, uint64_t first, uint64_t *restrict addresses) {
    const void *bases = lanes_of(warp, instruction->address);
    uint64_t offset = instruction->offset;
    if (instruction->address & IS_WIDE)
        for (int lane = 0; lane < LANES; lane++)
            addresses[lane] = ((const uint64_t *)bases)[lane] + offset;
    else
        for (int lane = 0; lane < LANES; lane++)
            addresses[lane] = (uint32_t)(((const uint32_t *)bases)[lane] + offset);
    if (lanes != ALL_LANES) {
        uint64_t firsts[LANES];
        for (int lane = 0; lane < LANES; lane++)
            firsts[lane] = first;
        commit(addresses, firsts, sizeof first, ~lanes);
    }
}

static AVX2 bool make_plan(struct warp *warp, const struct instruction *instruction, uint32_t lanes,
                           struct plan *plan) {
    uint64_t bytes = (uint64_t)bytes_of(instruction->is.type) * instruction->operand_count;
    uint64_t first = address_of(warp, instruction, __builtin_ctz(lanes));
    bool stores = instruction->is.opcode == OP_ST;
    struct region region;
    if (!ptx_find_region(warp, instruction->is.space, first, &region) ||
        (stores && !region.writable))
        return false;
    gather_addresses(warp, instruction, lanes, first, plan->addresses);
    uint64_t last = region.start + region.size - bytes, outside = 0, differences = 0;
    for (int lane = 0; lane < LANES; lane++) {
        outside |= (plan->addresses[lane] - region.start) | (last - plan->addresses[lane]);
        differences |= plan->addresses[lane] ^ first;
    }
    if (outside >> 63 || (first | differences) & (bytes - 1))
        return false;
    plan->host = region.host;
    plan->uniform = !differences && !region.lane_stride;
    if (region.lane_stride)
        for (size_t lane = 0; lane < LANES; lane++)
            plan->addresses[lane] += lane * region.lane_stride;
    struct ptx_result *result = warp->run->result;
    if (region.counted)
        *(stores ? &result->bytes_stored : &result->bytes_loaded) +=
            bytes * __builtin_popcount(lanes);
    return true;
}

/* A parameter at a fixed offset needs no look at 32 addresses. */
AVX2_INLINE bool plan_load(struct warp *warp, const struct instruction *instruction, uint32_t lanes,
                           struct plan *plan) {
    if (instruction->is.space != SPACE_PARAM || !(instruction->address & IN_POOL))
        return make_plan(warp, instruction, lanes, plan);
    uint64_t bytes = (uint64_t)bytes_of(instruction->is.type) * instruction->operand_count;
    uint64_t offset = plan->addresses[0] = instruction->offset;
    plan->host = (uintptr_t)warp->run->params;
    plan->uniform = true;
    return instruction->offset >= 0 && offset + bytes <= warp->run->kernel->info.param_bytes &&
           !(offset & (bytes - 1));
}

#define DEFINE_LOAD(name, stored, held)                                                          \
    static AVX2 void name(struct warp *warp, const struct instruction *instruction,              \
                          uint32_t lanes) {                                                      \
        struct plan plan;                                                                        \
        if (!plan_load(warp, instruction, lanes, &plan)) {                                       \
            ptx_load(warp, instruction, lanes);                                                  \
            return;                                                                              \
        }                                                                                        \
        for (size_t element = 0; element < instruction->operand_count; element++) {              \
            uintptr_t host = plan.host + element * sizeof(stored);                               \
            held values[LANES];                                                                  \
            if (plan.uniform) {                                                                  \
                held value = (held) * (const stored *)(host + plan.addresses[0]);                \
                for (int lane = 0; lane < LANES; lane++)                                         \
                    values[lane] = value;                                                        \
            } else {                                                                             \
                for (int lane = 0; lane < LANES; lane++)                                         \
                    values[lane] = (held) * (const stored *)(host + plan.addresses[lane]);       \
            }                                                                                    \
            commit(lanes_of(warp, instruction->operands[element]), values, sizeof(held), lanes); \
        }                                                                                        \
    }

#define DEFINE_STORE(name, stored, held)                                            \
    static AVX2 void name(struct warp *warp, const struct instruction *instruction, \
                          uint32_t lanes) {                                         \
        struct plan plan;                                                           \
        if (!make_plan(warp, instruction, lanes, &plan)) {                          \
            ptx_store(warp, instruction, lanes);                                    \
            return;                                                                 \
        }                                                                           \
        for (size_t element = 0; element < instruction->operand_count; element++) { \
            uintptr_t host = plan.host + element * sizeof(stored);                  \
            const held *values = lanes_of(warp, instruction->operands[element]);    \
            FOR_EACH_LANE(lane, lanes)                                              \
            *(stored *)(host + plan.addresses[lane]) = (stored)values[lane];        \
        }                                                                           \
    }

/* clang-format off */
#define TRANSFERS(X) /* name, the type in memory, the type in a register */ \
    X(u8, uint8_t, uint32_t) X(s8, int8_t, int32_t) X(u16, uint16_t, uint32_t) \
    X(u32, uint32_t, uint32_t) X(u64, uint64_t, uint64_t) \
    X(u32_wide, uint32_t, uint64_t) X(s32_wide, int32_t, int64_t)
/* clang-format on */

#define DEFINE_BOTH(name, stored, held) \
    DEFINE_LOAD(load_##name, stored, held) DEFINE_STORE(store_##name, stored, held)
TRANSFERS(DEFINE_BOTH)

#define AS_ROW(name, stored, held) \
    {load_##name, store_##name, sizeof(stored), sizeof(held), (stored)-1 < 1},
static const struct transfer {
    handler *load, *store;
    unsigned stored_bytes, held_bytes;
    bool extends_sign;
} transfers[] = {TRANSFERS(AS_ROW)};

handler *ptx_transfer_handler(const struct instruction *instruction) {
    const struct mnemonic *is = &instruction->is;
    if (!shortcuts_usable() || is->modifiers & ORDERED ||
        instruction->operand_count != vector_length(is->modifiers))
        return NULL;
    for (size_t element = 1; element < instruction->operand_count; element++)
        if ((instruction->operands[element] ^ instruction->operands[0]) & IS_WIDE)
            return NULL;
    unsigned stored_bytes = bytes_of(is->type),
             held_bytes = instruction->operands[0] & IS_WIDE ? 8 : 4;
    bool extends_sign = is_signed(is->type) && stored_bytes < held_bytes;
    for (const struct transfer *row = transfers; row < transfers + COUNT_OF(transfers); row++)
        if (row->stored_bytes == stored_bytes && row->held_bytes == held_bytes &&
            row->extends_sign == extends_sign)
            return is->opcode == OP_LD ? row->load : row->store;
    return NULL;
}
