/* A decoded kernel: for it and each function that it may call, a flat array of instructions.
 *
 * An instruction works on a whole warp. A register is an array of 32 lanes, each 32 bits, or 64 if
 * it is wide; the bits above a narrower value are undefined, and a true predicate is all ones.
 * Immediates are such arrays too, in a pool. A program never changes once it is decoded. */
#ifndef TGSIM_PTX_PROGRAM_H
#define TGSIM_PTX_PROGRAM_H

#include "module.h"

enum { LANES = 32, MAX_OPERANDS = 14, NARROW_BYTES = LANES * 4, WIDE_BYTES = LANES * 8 };
#define ALL_LANES UINT32_MAX

/* A byte offset into the frame's registers or the pool, with these tags in its low bits. */
typedef uint32_t operand;
enum { IN_POOL = 1, IS_WIDE = 2, OPERAND_TAGS = 3, NO_OPERAND = 0 };

/* Generic addresses of the spaces that are not host memory. No host address is this high. */
#define WINDOW_BYTES (1ULL << 32)
#define WINDOWS (1ULL << 62)

static inline uint64_t window_of(enum space space) {
    bool has_window = space == SPACE_SHARED || space == SPACE_LOCAL || space == SPACE_PARAM;
    return has_window ? WINDOWS + space * WINDOW_BYTES : 0;
}

static inline enum space space_of(uint64_t generic) {
    uint64_t window = (generic - WINDOWS) / WINDOW_BYTES;
    return window <= SPACE_PARAM && window_of((enum space)window) ? (enum space)window
                                                                  : SPACE_GLOBAL;
}

struct warp;
struct instruction;
typedef void handler(struct warp *warp, const struct instruction *instruction, uint32_t lanes);

struct instruction {
    handler *run;  /* NULL where lanes may part or wait: control flow and collectives */
    uint32_t rank; /* of lanes that have parted, those at the lowest rank run first */
    operand guard;
    bool guard_negated;
    uint8_t operand_count;
    operand operands[MAX_OPERANDS]; /* as written, with vectors flattened, but for these two: */
    operand address;                /* the first in brackets */
    operand second_result;          /* after a bar */
    int64_t offset; /* added to the address; or which target, call or special register */
    struct mnemonic is;
    const char *source;
};

/* Parameters of device functions live in local memory, and a call copies them between frames. */
struct slot {
    uint32_t offset, size;
};

struct signature {
    struct slot result;
    LIST_OF(struct slot) arguments;
};

struct call {
    const struct symbol *callee; /* NULL if its address is the first operand */
    struct signature slots;
};

struct function {
    const struct symbol *symbol;
    LIST_OF(struct instruction) code;
    LIST_OF(struct call) calls;
    struct signature slots;
    char *pool;
    uint32_t register_bytes, local_bytes;
};

struct program {
    LIST_OF(struct function *) functions; /* the kernel first */
    uint32_t shared_bytes;
    bool lanes_cooperate; /* some instruction may rely on a warp's lanes running together */
    bool polls;           /* some instruction may wait for another block */
};

/* These have no name in PTX: the address of a frame's variables, and of dynamic shared memory. */
#define FRAME_ADDRESS "%frame"
#define DYNAMIC_SHARED_ADDRESS "%dynamic_smem"

/* Fills in the kernel's program and info from `entry`. What cannot be decoded faults when it is
 * reached. */
void ptx_decode(struct ptx_kernel *kernel, const struct symbol *entry);
void ptx_free_program(struct program *program);

/* Ranks the instructions so that parted lanes meet again as early as they can. */
void ptx_rank(struct function *function);

#endif
