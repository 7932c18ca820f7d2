/* Loads, stores and atomics, a lane at a time, and the map from addresses to host memory. */
#include "bits.h"
#include "units.h"

#include <inttypes.h>

static bool holds(const struct ptx_range *range, uint64_t address) {
    return address - range->start < range->size;
}

static bool find_variable(struct ptx_module *module, uint64_t address, struct ptx_range *range) {
    bool found = false;
    pthread_mutex_lock(&module->lock);
    for (size_t index = 0; !found && index < module->variables_in_use.count; index++) {
        const struct symbol *symbol = module->variables_in_use.at[index];
        *range = (struct ptx_range){(uintptr_t)symbol->storage, symbol->declaration.size,
                                    symbol->declaration.space == SPACE_CONST};
        found = holds(range, address);
    }
    pthread_mutex_unlock(&module->lock);
    return found;
}

static const struct ptx_range *find_range(struct run *run, uint64_t address) {
    for (size_t index = 0; index < CACHED_RANGES; index++)
        if (holds(&run->ranges[index], address))
            return &run->ranges[index];
    struct ptx_range range = {(uintptr_t)run->grid_sync, sizeof run->grid_sync, false};
    if (!holds(&range, address) &&
        !run->launch->find_range(run->launch->context, address, &range) &&
        !find_variable(run->kernel->module, address, &range))
        return NULL;
    struct ptx_range *cached = &run->ranges[run->next_range++ % CACHED_RANGES];
    *cached = range;
    return cached;
}

static struct region local_region(const struct frame *frame, uint64_t address) {
    while (address < frame->local_start)
        frame = frame->caller;
    return (struct region){.start = frame->local_start,
                           .size = frame->local_bytes,
                           .host = (uintptr_t)frame->locals - frame->local_start,
                           .lane_stride = frame->local_bytes,
                           .writable = true};
}

bool ptx_find_region(struct warp *warp, enum space space, uint64_t address, struct region *region) {
    struct run *run = warp->run;
    uint64_t window = 0;
    if (space == SPACE_GENERIC) {
        space = space_of(address);
        window = window_of(space);
    }
    if (space == SPACE_SHARED) {
        *region = (struct region){
            .size = run->shared_bytes, .host = (uintptr_t)warp->block->shared, .writable = true};
    } else if (space == SPACE_PARAM) {
        *region =
            (struct region){.size = run->kernel->info.param_bytes, .host = (uintptr_t)run->params};
    } else if (space == SPACE_LOCAL) {
        *region = local_region(warp->frame, address - window);
    } else {
        const struct ptx_range *range = find_range(run, address);
        if (!range)
            return false;
        *region = (struct region){.start = range->start,
                                  .size = range->size,
                                  .writable = !range->read_only,
                                  .counted = space == SPACE_GLOBAL};
    }
    region->start += window;
    region->host -= window;
    return address - region->start < region->size;
}

void *ptx_locate(struct warp *warp, const struct instruction *instruction, unsigned lane,
                 struct access access) {
    struct region region;
    if (!ptx_find_region(warp, access.space, access.address, &region) ||
        access.address - region.start + access.bytes > region.size ||
        (access.stores && !region.writable))
        ptx_fail(warp, instruction, lane, PTX_FAULT_ADDRESS, "invalid %s of %u bytes at %#" PRIx64,
                 access.stores ? "write" : "read", access.bytes, access.address);
    if (access.address % access.bytes)
        ptx_fail(warp, instruction, lane, PTX_FAULT_MISALIGNED,
                 "misaligned access of %u bytes at %#" PRIx64, access.bytes, access.address);
    if (region.counted) {
        warp->run->result->bytes_loaded += access.loads ? access.bytes : 0;
        warp->run->result->bytes_stored += access.stores ? access.bytes : 0;
    }
    return (void *)(region.host + access.address + lane * region.lane_stride);
}

static char *locate_operand(struct warp *warp, const struct instruction *instruction,
                            unsigned lane) {
    const struct mnemonic *is = &instruction->is;
    return ptx_locate(warp, instruction, lane,
                      (struct access){.space = is->space,
                                      .address = address_of(warp, instruction, lane),
                                      .bytes = bytes_of(is->type) * vector_length(is->modifiers),
                                      .loads = is->opcode != OP_ST,
                                      .stores = is->opcode != OP_LD});
}

/* Other host threads may watch the same memory, so these accesses are atomic. */
#define BY_SIZE(bytes, ACTION)         \
    ((bytes) == 1   ? ACTION(uint8_t)  \
     : (bytes) == 2 ? ACTION(uint16_t) \
     : (bytes) == 4 ? ACTION(uint32_t) \
                    : ACTION(uint64_t))

static uint64_t load_element(const void *place, unsigned bytes) {
#define LOAD(type) __atomic_load_n((const type *)place, __ATOMIC_ACQUIRE)
    return BY_SIZE(bytes, LOAD);
}

static void store_element(void *place, unsigned bytes, uint64_t value) {
#define STORE(type) __atomic_store_n((type *)place, (type)value, __ATOMIC_RELEASE)
    BY_SIZE(bytes, STORE);
}

static bool replace_element(void *place, unsigned bytes, uint64_t old, uint64_t value) {
#define REPLACE(type) __sync_bool_compare_and_swap((type *)place, (type)old, (type)value)
    return BY_SIZE(bytes, REPLACE);
}

void ptx_load(struct warp *warp, const struct instruction *instruction, uint32_t lanes) {
    const struct mnemonic *is = &instruction->is;
    size_t bytes = bytes_of(is->type);
    FOR_EACH_LANE(lane, lanes) {
        const char *place = locate_operand(warp, instruction, lane);
        for (size_t element = 0; element < vector_length(is->modifiers); element++)
            write_lane(warp, instruction->operands[element], lane,
                       extend(is->type, load_element(place + element * bytes, bytes)));
    }
    if (is->modifiers & ORDERED)
        lose_patience(warp, POLL_COST);
}

void ptx_store(struct warp *warp, const struct instruction *instruction, uint32_t lanes) {
    size_t bytes = bytes_of(instruction->is.type);
    FOR_EACH_LANE(lane, lanes) {
        char *place = locate_operand(warp, instruction, lane);
        for (size_t element = 0; element < vector_length(instruction->is.modifiers); element++)
            store_element(place + element * bytes, bytes,
                          read_lane(warp, instruction->operands[element], lane));
    }
}

uint64_t ptx_reduce(const struct mnemonic *is, uint64_t old, uint64_t value) {
    uint64_t how = is->modifiers, result = value;
    if (how & INC)
        return old >= value ? 0 : old + 1;
    if (how & DEC)
        return !old || old > value ? value : old - 1;
    if (how & EXCH)
        return value;
    struct mnemonic step = {.type = is->type};
    step.opcode = how & ADD   ? OP_ADD
                  : how & MIN ? OP_MIN
                  : how & MAX ? OP_MAX
                  : how & AND ? OP_AND
                  : how & OR  ? OP_OR
                              : OP_XOR;
    if (is->type == TYPE_F32 && is->space != SPACE_SHARED)
        step.modifiers = FTZ;
    const uint64_t in[MAX_INPUTS] = {old, value};
    (is_float(is->type) ? ptx_compute_float : ptx_compute_integer)(&step, in, &result);
    return result;
}

static void atomic(struct warp *warp, const struct instruction *instruction, uint32_t lanes) {
    const struct mnemonic *is = &instruction->is;
    size_t bytes = bytes_of(is->type), length = vector_length(is->modifiers);
    const operand *values = instruction->operands + (is->opcode == OP_ATOM ? length : 0);
    uint64_t changes = warp->run->changes, used = low_bits(8 * bytes);
    for (unsigned turn = 0; turn < LANES; turn++) {
        unsigned lane = turn ^ warp->run->lane_order;
        char *place = lanes >> lane & 1 ? locate_operand(warp, instruction, lane) : NULL;
        for (size_t element = 0; place && element < length; element++, place += bytes) {
            uint64_t value = read_lane(warp, values[element], lane) & used, old, updated;
            do {
                old = load_element(place, bytes);
                updated = !(is->modifiers & CAS) ? ptx_reduce(is, old, value)
                          : old == value         ? read_lane(warp, values[1], lane)
                                                 : old;
            } while (!replace_element(place, bytes, old, updated));
            warp->run->changes += (updated & used) != old;
            if (is->opcode == OP_ATOM)
                write_lane(warp, instruction->operands[element], lane, old);
        }
    }
    if (changes == warp->run->changes)
        lose_patience(warp, POLL_COST);
}

/* cp.async completes at once, which is one of the orders that it allows. */
static void copy_to_shared(struct warp *warp, const struct instruction *instruction,
                           uint32_t lanes) {
    const operand *operands = instruction->operands;
    FOR_EACH_LANE(lane, lanes) {
        unsigned bytes = read_lane(warp, operands[1], lane);
        unsigned valid =
            instruction->operand_count > 2 ? read_lane(warp, operands[2], lane) : bytes;
        if (valid > bytes)
            fail_unsupported(warp, instruction);
        struct access target = {SPACE_SHARED, address_of(warp, instruction, lane), bytes,
                                .stores = true};
        struct access source = {SPACE_GLOBAL, read_lane(warp, operands[0], lane), bytes,
                                .loads = true};
        char *place = memset(ptx_locate(warp, instruction, lane, target), 0, bytes);
        if (valid)
            memcpy(place, ptx_locate(warp, instruction, lane, source), valid);
    }
}

static void fence(struct warp *warp, const struct instruction *instruction, uint32_t lanes) {
    (void)instruction, (void)lanes;
    __atomic_fetch_add(&warp->run->changes, 0, __ATOMIC_SEQ_CST); /* TSan cannot model a fence */
}

handler *ptx_memory_handler(const struct instruction *instruction) {
    switch (instruction->is.opcode) {
    case OP_LD:
        return ptx_transfer_handler(instruction) ?: ptx_load;
    case OP_ST:
        return ptx_transfer_handler(instruction) ?: ptx_store;
    case OP_COPY_ASYNC:
        return copy_to_shared;
    case OP_FENCE:
        return fence;
    default:
        return atomic;
    }
}
