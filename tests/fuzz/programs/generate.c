#include "program.h"
#include "tests/driver/support/tensors.h"

static const struct {
    const char *name;
    unsigned weight;
} kinds[] = {
#define X(symbol, weight) {#symbol, weight},
    STATEMENTS(X)
#undef X
};

uint32_t below(uint64_t *state, uint32_t bound) {
    *state += 0x9e3779b97f4a7c15U;
    uint64_t mixed = (*state ^ *state >> 31) * 0xd6e8feb86659fd93U;
    mixed = (mixed ^ mixed >> 32) * 0xd6e8feb86659fd93U;
    return (uint32_t)(mixed >> 32) % bound;
}

static Kind draw_kind(uint64_t *state) {
    unsigned total = 0;
    for (Kind kind = 0; kind < COUNT_OF(kinds); kind++)
        total += kinds[kind].weight;
    Kind kind = 0;
    for (unsigned ticket = below(state, total); ticket >= kinds[kind].weight; kind++)
        ticket -= kinds[kind].weight;
    return kind;
}

/* One pass that comes after the loop has gone hot. */
static uint32_t late_pass(uint64_t *state, const Program *program) {
    return 1U << (4 + below(state, program->passes - 4));
}

static uint32_t draw_passes(uint64_t *state, const Program *program, Kind kind) {
    if (kind == RELOAD || (kind > REPEAT && below(state, 2)))
        return late_pass(state, program);
    switch (below(state, 40)) {
    case 0:
        return late_pass(state, program);
    case 1:
        return ~late_pass(state, program);
    case 2:
        return 0x55555555;
    default:
        return UINT32_MAX;
    }
}

static Statement draw_statement(uint64_t *state, const Program *program, unsigned chains) {
    Statement statement = {.kind = draw_kind(state)};
    statement.passes = draw_passes(state, program, statement.kind);
    statement.odd = below(state, 3) ? 0 : late_pass(state, program);
    bool is_chain = statement.kind == CHAIN || statement.kind == RESTLESS;
    statement.choice = below(state, is_chain && chains ? chains : UINT32_MAX);
    statement.twist = below(state, UINT32_MAX);
    unsigned first = below(state, PLAIN_BUFFERS);
    for (unsigned role = 0; role < 3; role++)
        statement.buffers[role] =
            (uint8_t)(below(state, 24) ? (first + role) % PLAIN_BUFFERS
                                       : PLAIN_BUFFERS + below(state, BUFFERS - PLAIN_BUFFERS));
    return statement;
}

void generate_program(Program *program, uint64_t seed, unsigned chains) {
    uint64_t state = seed << 20;
    program->passes = 6 + below(&state, 5);
    program->count = 2 + below(&state, below(&state, 12) ? 9 : MAX_STATEMENTS - 1);
    program->side = below(&state, 100) ? 3 + below(&state, 4) : MAX_SIDE;
    program->synchronizes = below(&state, 10) != 0;
    program->wild = chains == 0;
    if (!program->synchronizes)
        program->passes *= 3;
    for (unsigned at = 0; at < program->count; at++)
        program->statements[at] = draw_statement(&state, program, chains);
}

/* The first link writes the temporary, so that the others may read it. */
unsigned generate_chain(Link links[MAX_LINKS], uint32_t number) {
    uint64_t state = ~(uint64_t)number << 20;
    unsigned count = 2 + below(&state, number < 32 ? 2 : MAX_LINKS - 1);
    for (unsigned at = 0; at < count; at++) {
        Link *link = &links[at];
        link->functor = below(&state, FUNCTOR_COUNT);
        link->layout = below(&state, 5) ? CONTIGUOUS : TRANSPOSED + below(&state, 2);
        for (unsigned operand = 0; operand < 3; operand++)
            link->roles[operand] = below(&state, at == 0 ? TEMPORARY : TEMPORARY + 1);
        if (at < 2)
            link->roles[at] = TEMPORARY;
    }
    return count;
}

void print_program(const Program *program) {
    printf("%u passes over %u x %u floats%s\n", program->passes, program->side, program->side,
           program->synchronizes ? ", each synchronised" : "");
    for (unsigned at = 0; at < program->count; at++) {
        const Statement *statement = &program->statements[at];
        if (statement->passes)
            printf("%2u %-13s buffers %u %u %u, choice %u, passes %#x, odd %#x with twist %u\n", at,
                   kinds[statement->kind].name, statement->buffers[0], statement->buffers[1],
                   statement->buffers[2], statement->choice, statement->passes, statement->odd,
                   statement->twist);
    }
}
