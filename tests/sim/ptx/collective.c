/* Instructions in which the lanes of a warp exchange values. The lanes may have come by different
 * paths, even to different instructions, so all offer their values before any takes a result. */
#include "units.h"

struct offers {
    uint64_t values[LANES]; /* 0 for a lane that takes no part */
    uint32_t lanes;
};

static bool is_matrix(const struct instruction *instruction) {
    return instruction->is.opcode == OP_MMA || instruction->is.opcode == OP_LDMATRIX;
}

uint32_t ptx_members(const struct warp *warp, const struct instruction *instruction,
                     unsigned lane) {
    if (is_matrix(instruction) || !instruction->operand_count)
        return ALL_LANES;
    return read_lane(warp, instruction->operands[instruction->operand_count - 1], lane);
}

static void shuffle(struct warp *warp, const struct instruction *instruction, uint32_t lanes,
                    const struct offers *offers) {
    const uint32_t *distances = lanes_of(warp, instruction->operands[2]);
    const uint32_t *limits = lanes_of(warp, instruction->operands[3]);
    uint32_t *results = lanes_of(warp, instruction->operands[0]);
    uint32_t *in_range = lanes_of(warp, instruction->second_result);
    uint64_t mode = instruction->is.modifiers;
    FOR_EACH_LANE(lane, lanes) {
        int self = (int)lane, distance = (int)(distances[lane] & 31),
            segment = (int)(limits[lane] >> 8 & 31);
        int first = self & segment, bound = first | ((int)(limits[lane] & 31) & ~segment);
        int source = mode & UP     ? self - distance
                     : mode & DOWN ? self + distance
                     : mode & BFLY ? self ^ distance
                                   : first | (distance & ~segment);
        bool valid = mode & UP ? source >= bound : source <= bound;
        results[lane] = offers->values[valid ? source : self];
        in_range[lane] = valid ? UINT32_MAX : 0;
    }
}

static uint32_t lanes_offering(const struct offers *offers, uint32_t members, uint64_t value) {
    uint32_t lanes = 0;
    for (unsigned lane = 0; lane < LANES; lane++)
        lanes |= (uint32_t)(offers->values[lane] == value) << lane;
    return lanes & members;
}

static uint32_t vote(uint64_t mode, uint32_t members, uint32_t ayes) {
    if (mode & BALLOT)
        return ayes;
    bool carried = mode & ANY ? ayes != 0 : ayes == members || (mode & UNI && !ayes);
    return carried ? UINT32_MAX : 0;
}

/* The high half of the result is for a second predicate. */
static uint64_t tally(const struct mnemonic *is, const struct offers *offers, uint32_t members,
                      unsigned lane) {
    const uint64_t second_true = (uint64_t)UINT32_MAX << 32;
    unsigned leader = __builtin_ctz(members);
    if (is->opcode == OP_VOTE)
        return vote(is->modifiers, members, members & ~lanes_offering(offers, members, 0));
    if (is->opcode == OP_ELECT)
        return leader | (lane == leader ? second_true : 0);
    if (is->opcode == OP_MATCH) {
        uint32_t same = lanes_offering(offers, members, offers->values[lane]);
        return is->modifiers & ANY ? same : same == members ? members | second_true : 0;
    }
    uint64_t total = offers->values[leader];
    FOR_EACH_LANE(other, members & (members - 1))
    total = ptx_reduce(is, total, offers->values[other]);
    return total;
}

static void take_results(struct warp *warp, const struct instruction *instruction, uint32_t lanes,
                         const struct offers *offers) {
    bool same_for_members = instruction->is.opcode == OP_VOTE || instruction->is.opcode == OP_REDUX;
    uint32_t tallied = 0;
    uint64_t result = 0;
    FOR_EACH_LANE(lane, lanes) {
        uint32_t members = (ptx_members(warp, instruction, lane) & offers->lanes) | 1U << lane;
        if (members != tallied || !same_for_members)
            result = tally(&instruction->is, offers, members, lane);
        tallied = members;
        write_lane(warp, instruction->operands[0], lane, result);
        write_lane(warp, instruction->second_result, lane, result >> 32);
    }
}

void ptx_exchange(struct warp *warp, struct path *const paths[], size_t count) {
    struct offers offers = {0};
    for (size_t index = 0; index < count; index++) {
        enter_frame(warp, paths[index]->frame);
        FOR_EACH_LANE(lane, paths[index]->lanes)
        offers.values[lane] = read_lane(warp, paths[index]->next->operands[1], lane);
        offers.lanes |= paths[index]->lanes;
    }
    for (size_t index = 0; index < count; index++) {
        struct path *path = paths[index];
        const struct instruction *instruction = path->next++;
        enter_frame(warp, path->frame);
        if (instruction->is.opcode == OP_SHFL)
            shuffle(warp, instruction, path->lanes, &offers);
        else if (is_matrix(instruction))
            ptx_matrix_step(warp, instruction, path->lanes);
        else if (instruction->is.opcode != OP_WARP_SYNC)
            take_results(warp, instruction, path->lanes, &offers);
        path->wait = RUNNABLE;
    }
}
