/* Special registers, sleeping, and the ways in which a launch fails. */
#include "units.h"

#include <stdarg.h>
#include <time.h>

enum { MULTIPROCESSORS = 132, QUOTED_LENGTH = 160 };

static uint64_t nanoseconds(struct warp *warp) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    lose_patience(warp, POLL_COST);
    return now.tv_sec * 1000000000ULL + now.tv_nsec;
}

static uint32_t linear(const uint32_t index[3], const uint32_t shape[3]) {
    return index[0] + shape[0] * (index[1] + shape[1] * index[2]);
}

/* clang-format off */
#define AXES(X, name, spelling, value) \
    X(name##_X, spelling ".x", (axis = 0, value)) X(name##_Y, spelling ".y", (axis = 1, value)) \
    X(name##_Z, spelling ".z", (axis = 2, value))

#define WARP_SPECIALS(X) \
    AXES(X, NTID, "%ntid", launch->block[axis]) \
    AXES(X, CTAID, "%ctaid", block->index[axis]) \
    AXES(X, NCTAID, "%nctaid", launch->grid[axis]) \
    AXES(X, CLUSTERID, "%clusterid", block->index[axis] / run->cluster_shape[axis]) \
    AXES(X, NCLUSTERID, "%nclusterid", launch->grid[axis] / run->cluster_shape[axis]) \
    AXES(X, CLUSTER_CTAID, "%cluster_ctaid", block->index_in_cluster[axis]) \
    AXES(X, CLUSTER_NCTAID, "%cluster_nctaid", run->cluster_shape[axis]) \
    X(CLUSTER_RANK, "%cluster_ctarank", linear(block->index_in_cluster, run->cluster_shape)) \
    X(CLUSTER_SIZE, "%cluster_nctarank", run->blocks_per_cluster) \
    X(HAS_CLUSTER, "%is_explicit_cluster", \
      launch->cluster[0] || run->kernel->info.cluster[0] ? UINT32_MAX : 0) \
    X(WARP_SIZE, "WARP_SZ", LANES) \
    X(WARPID, "%warpid", warp->index) \
    X(NWARPID, "%nwarpid", 2ULL * MAX_WARPS) \
    X(SMID, "%smid", linear(block->index, launch->grid) % MULTIPROCESSORS) \
    X(NSMID, "%nsmid", MULTIPROCESSORS) \
    X(CLOCK, "%clock %clock64 %globaltimer %globaltimer_lo", nanoseconds(warp)) \
    X(CLOCK_HIGH, "%clock_hi %globaltimer_hi", nanoseconds(warp) >> 32) \
    X(DYNAMIC_SIZE, "%dynamic_smem_size", launch->dynamic_shared_bytes) \
    X(SHARED_SIZE, "%total_smem_size", run->shared_bytes) \
    X(GRID_SYNC_HIGH, "%envreg1", launch->cooperative ? (uintptr_t)run->grid_sync >> 32 : 0) \
    X(GRID_SYNC_LOW, "%envreg2", launch->cooperative ? (uint32_t)(uintptr_t)run->grid_sync : 0) \
    X(FRAME, FRAME_ADDRESS, warp->frame->local_start) \
    X(DYNAMIC_SHARED, DYNAMIC_SHARED_ADDRESS, run->dynamic_shared_start)

#define LANE_SPECIALS(X) \
    AXES(X, TID, "%tid", warp->thread_index[axis][lane]) \
    X(LANEID, "%laneid", lane) \
    X(MASK_EQ, "%lanemask_eq", 1U << lane) \
    X(MASK_LT, "%lanemask_lt", (1U << lane) - 1) \
    X(MASK_LE, "%lanemask_le", (2U << lane) - 1) \
    X(MASK_GT, "%lanemask_gt", -(2U << lane)) \
    X(MASK_GE, "%lanemask_ge", -(1U << lane))

#define AS_NAME(name, spelling, value) SPECIAL_##name,
#define AS_SPELLING(name, spelling, value) spelling,
enum special { WARP_SPECIALS(AS_NAME) LANE_SPECIALS(AS_NAME) };
static const char *const spellings[] = {WARP_SPECIALS(AS_SPELLING) LANE_SPECIALS(AS_SPELLING)};
/* clang-format on */

int ptx_find_special(struct text name) {
    for (size_t index = 0; index < COUNT_OF(spellings); index++)
        if (ptx_is_listed(name, spellings[index]))
            return (int)index;
    return -1;
}

static void broadcast(struct warp *warp, operand result, uint32_t lanes, uint64_t value) {
    FOR_EACH_LANE(lane, lanes)
    write_lane(warp, result, lane, value);
}

/* The result is a register of the decoder's own, so inactive lanes may be written too. */
static void read_special(struct warp *warp, const struct instruction *instruction) {
    const struct run *run = warp->run;
    const struct ptx_launch *launch = run->launch;
    const struct block *block = warp->block;
    uint64_t values[LANES];
    int axis;
#define FOR_WARP(name, spelling, value)               \
    case SPECIAL_##name:                              \
        values[0] = value;                            \
        for (unsigned lane = 1; lane < LANES; lane++) \
            values[lane] = values[0];                 \
        break;
#define FOR_LANES(name, spelling, value)              \
    case SPECIAL_##name:                              \
        for (unsigned lane = 0; lane < LANES; lane++) \
            values[lane] = value;                     \
        break;
    switch (instruction->offset) {
        WARP_SPECIALS(FOR_WARP)
        LANE_SPECIALS(FOR_LANES)
    default:
        return; /* the decoder has put an unsupported instruction next */
    }
    operand result = instruction->operands[0];
    uint32_t *narrow = lanes_of(warp, result);
    if (result & IS_WIDE)
        memcpy(narrow, values, sizeof values);
    else
        for (unsigned lane = 0; lane < LANES; lane++)
            narrow[lane] = values[lane];
}

void ptx_system_step(struct warp *warp, const struct instruction *instruction, uint32_t lanes) {
    switch (instruction->is.opcode) {
    case OP_SPECIAL:
        read_special(warp, instruction);
        break;
    case OP_ACTIVEMASK:
        broadcast(warp, instruction->operands[0], lanes, lanes);
        break;
    case OP_NANOSLEEP: /* any time from zero up is allowed */
        lose_patience(warp, PATIENCE);
        break;
    case OP_TRAP:
        ptx_fail(warp, instruction, __builtin_ctz(lanes), PTX_FAULT_TRAP, "trap");
    default:
        fail_unsupported(warp, instruction);
    }
}

void ptx_fail(const struct warp *warp, const struct instruction *instruction, unsigned lane,
              enum ptx_fault fault, const char *format, ...) {
    struct ptx_result *result = warp->run->result;
    char cause[QUOTED_LENGTH];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    const char *source = instruction->source ?: "";
    size_t length = strcspn(source, ";");
    const uint32_t *block = warp->block->index;
    snprintf(result->message, sizeof result->message,
             "%s in `%.*s`, block [%u,%u,%u], thread [%u,%u,%u] of %s", cause,
             (int)(length < QUOTED_LENGTH ? length : QUOTED_LENGTH), source, block[0], block[1],
             block[2], warp->thread_index[0][lane], warp->thread_index[1][lane],
             warp->thread_index[2][lane], warp->run->kernel->info.name);
    for (char *at = result->message; *at; at++)
        if ((unsigned char)*at < ' ')
            *at = ' ';
    result->fault = fault;
    longjmp(warp->run->fault, 1);
}
