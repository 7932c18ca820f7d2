/* Orders a function's blocks so that each comes after all that lead to it, and a whole loop before
 * anything that follows it (Bourdoncle's weak topological order). Running the lowest rank first
 * then reunites a warp wherever a GPU would, which code that reads `activemask` counts on. The
 * order of the text will not do: compilers move rare blocks to the end. */
#include "program.h"

#define FINISHED UINT32_MAX

struct ranker {
    struct instruction *code;
    bool *starts_block;
    uint32_t *visit; /* by a block's first instruction: 0, its number in the search, or FINISHED */
    uint32_t count, visits, next_rank;
    LIST_OF(uint32_t) stack;
};

static bool falls_through(const struct instruction *instruction) {
    enum opcode opcode = instruction->is.opcode;
    return instruction->guard ||
           !(opcode == OP_BRA || opcode == OP_BRX || opcode == OP_RET || opcode == OP_EXIT);
}

static uint32_t last_of_block(const struct ranker *ranker, uint32_t block) {
    while (!ranker->starts_block[block + 1])
        block++;
    return block;
}

/* Ranks are handed out downwards, since a search finishes the last block first. */
static void finish(struct ranker *ranker, uint32_t block) {
    for (uint32_t index = last_of_block(ranker, block) + 1; index-- > block;)
        ranker->code[index].rank = ranker->next_rank--;
}

static uint32_t search(struct ranker *ranker, uint32_t block);

/* Returns the earliest unfinished visit that the block's successors lead back to. */
static uint32_t search_successors(struct ranker *ranker, uint32_t block) {
    uint32_t last = last_of_block(ranker, block), earliest = FINISHED;
    const struct instruction *end = &ranker->code[last];
    uint32_t first_target = end->offset, after_targets = first_target;
    if (end->is.opcode == OP_BRA)
        after_targets = first_target + 1;
    else if (end->is.opcode == OP_BRX)
        after_targets = ranker->code[first_target - 1].offset;
    for (uint32_t target = first_target; target < after_targets; target++) {
        uint32_t reached = search(ranker, target);
        earliest = reached < earliest ? reached : earliest;
    }
    uint32_t reached =
        falls_through(end) && last + 1 < ranker->count ? search(ranker, last + 1) : FINISHED;
    return reached < earliest ? reached : earliest;
}

static uint32_t search(struct ranker *ranker, uint32_t block) {
    if (ranker->visit[block])
        return ranker->visit[block];
    uint32_t visit = ranker->visit[block] = ++ranker->visits;
    APPEND(ranker->stack, block);
    uint32_t earliest = search_successors(ranker, block);
    if (earliest < visit)
        return earliest;
    ranker->visit[block] = FINISHED;
    while (ranker->stack.at[--ranker->stack.count] != block)
        ranker->visit[ranker->stack.at[ranker->stack.count]] = 0;
    if (earliest == visit) /* it heads a loop: with it gone, order the body */
        search_successors(ranker, block);
    finish(ranker, block);
    return FINISHED;
}

void ptx_rank(struct function *function) {
    size_t count = function->code.count;
    struct ranker ranker = {.code = function->code.at,
                            .count = count,
                            .starts_block = zeroed(count + 1),
                            .visit = zeroed(count * sizeof(uint32_t)),
                            .next_rank = count};
    ranker.starts_block[count] = true;
    for (size_t index = 0; index < count; index++) {
        const struct instruction *instruction = &ranker.code[index];
        bool jumps = instruction->is.opcode == OP_BRA || instruction->is.opcode == OP_BRX;
        if (jumps)
            ranker.starts_block[instruction->offset] = true;
        if (jumps || !falls_through(instruction))
            ranker.starts_block[index + 1] = true;
    }
    search(&ranker, 0);
    free(ranker.starts_block);
    free(ranker.visit);
    free(ranker.stack.at);
}
