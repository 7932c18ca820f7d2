/* The barriers of a block and of a cluster. As on a GPU they count whole warps: a warp arrives when
 * all its live lanes wait, and one that has ended is no longer expected. */
#include "machine.h"

/* bar.red has a result before the barrier's number, and a predicate after the thread count. */
static const operand *barrier_operands(const struct instruction *instruction, unsigned *count) {
    bool reduces = instruction->is.modifiers & RED;
    *count = instruction->operand_count - 2 * reduces;
    return instruction->operands + reduces;
}

static void resume(struct warp *warp, const struct barrier *barrier) {
    for (struct path *path = warp->paths; path < warp->paths + warp->path_count; path++) {
        const struct instruction *instruction = path->next++;
        uint64_t how = instruction->is.modifiers;
        path->wait = RUNNABLE;
        if (!barrier || !(how & RED))
            continue;
        bool carried = how & AND ? barrier->votes == barrier->voters : barrier->votes > 0;
        enter_frame(warp, path->frame);
        FOR_EACH_LANE(lane, path->lanes)
        write_lane(warp, instruction->operands[0], lane,
                   how & POPC ? barrier->votes
                   : carried  ? UINT32_MAX
                              : 0);
    }
    warp->barrier = NULL;
    warp->run->releases++;
}

static void release_if_complete(struct block *block, struct barrier *barrier) {
    if (!barrier->arrived || barrier->arrived < (barrier->expected ?: block->live_warps * LANES))
        return;
    for (struct warp *warp = block->warps; warp < block->warps + block->warp_count; warp++)
        if (warp->barrier == barrier)
            resume(warp, barrier);
    *barrier = (struct barrier){0};
}

static void count_votes(struct warp *warp, struct barrier *barrier) {
    for (const struct path *path = warp->paths; path < warp->paths + warp->path_count; path++) {
        const struct instruction *instruction = path->next;
        enter_frame(warp, path->frame);
        FOR_EACH_LANE(lane, instruction->is.modifiers & RED ? path->lanes : 0) {
            barrier->votes +=
                read_lane(warp, instruction->operands[instruction->operand_count - 1], lane) != 0;
            barrier->voters++;
        }
    }
}

static void arrive_in_block(struct warp *warp) {
    const struct path *path = warp->paths;
    unsigned count, lane = __builtin_ctz(path->lanes);
    const operand *operands = barrier_operands(path->next, &count);
    enter_frame(warp, path->frame);
    uint32_t number = read_lane(warp, operands[0], lane);
    if (number >= BARRIERS)
        ptx_fail(warp, path->next, lane, PTX_FAULT_TRAP, "no barrier %u", number);
    struct barrier *barrier = &warp->block->barriers[number];
    barrier->expected = count > 1 ? read_lane(warp, operands[1], lane) : 0;
    barrier->arrived += LANES;
    count_votes(warp, barrier);
    if (path->next->is.modifiers & ARRIVE)
        resume(warp, NULL);
    else
        warp->barrier = barrier;
    release_if_complete(warp->block, barrier);
}

static void advance_phase_if_complete(struct run *run, struct cluster *cluster) {
    if (!cluster->arrived_warps || cluster->arrived_warps < cluster->live_warps)
        return;
    cluster->arrived_warps = 0;
    cluster->phase++;
    run->releases++;
}

bool ptx_pass_barriers(struct warp *warp) {
    if (!warp->live || warp->barrier)
        return false;
    for (size_t index = 0; index < warp->path_count; index++)
        if (warp->paths[index].wait != AT_BARRIER)
            return false;
    struct cluster *cluster = warp->block->cluster;
    switch (warp->paths[0].next->is.opcode) {
    case OP_CLUSTER_ARRIVE:
        warp->awaited_phase = cluster->phase + 1;
        cluster->arrived_warps++;
        advance_phase_if_complete(warp->run, cluster);
        break;
    case OP_CLUSTER_WAIT:
        if (cluster->phase < warp->awaited_phase)
            return false;
        break;
    default:
        arrive_in_block(warp);
        return false; /* even the last to arrive waits its turn, so that the order is shuffled */
    }
    resume(warp, NULL);
    return true;
}

void ptx_retire_warp(struct warp *warp) {
    struct block *block = warp->block;
    block->live_warps--;
    for (size_t number = 0; number < BARRIERS; number++)
        release_if_complete(block, &block->barriers[number]);
    block->cluster->live_warps--;
    block->cluster->arrived_warps -= warp->awaited_phase > block->cluster->phase;
    advance_phase_if_complete(warp->run, block->cluster);
}
