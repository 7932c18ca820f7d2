/* The execution units: what each instruction does to a warp's registers and to memory.
 *
 * Every instruction has one portable definition, lane by lane. The common ones also have a shortcut
 * in AVX2, which gives the same bits and is taken where the CPU has it. */
#ifndef TGSIM_PTX_UNITS_H
#define TGSIM_PTX_UNITS_H

#include "machine.h"

/* scalar.c, integer.c and floating.c. `in` holds the operands after the result. */
enum { MAX_INPUTS = 4 };
handler *ptx_scalar_handler(const struct instruction *instruction);
bool ptx_compute_integer(const struct mnemonic *is, const uint64_t in[MAX_INPUTS],
                         uint64_t *result);
bool ptx_compute_float(const struct mnemonic *is, const uint64_t in[MAX_INPUTS], uint64_t *result);
uint64_t ptx_convert(const struct mnemonic *is, const uint64_t in[MAX_INPUTS]);
/* One element's value, and back, rounded as the modifiers and the thread's rounding mode say. */
double ptx_float_value(enum type type, uint64_t bits, uint64_t modifiers);
uint64_t ptx_float_bits(enum type type, double value, uint64_t modifiers);

static inline uint64_t extend(enum type type, uint64_t value) {
    unsigned spare = 64 - 8 * bytes_of(type);
    return is_signed(type) ? (uint64_t)((int64_t)(value << spare) >> spare)
                           : value << spare >> spare;
}

static inline enum type element_of(enum type type) {
    return type == TYPE_F16X2 ? TYPE_F16 : type == TYPE_BF16X2 ? TYPE_BF16 : type;
}

/* shortcuts.c. Tests clear the flag, before decoding, to run the portable definitions. */
extern bool ptx_shortcuts_allowed;
struct shortcut {
    const char *spellings;
    handler *run;
    uint32_t lane_bytes[4]; /* of the result and each input */
};
extern const struct shortcut ptx_shortcuts[]; /* up to one with no spellings */
const struct shortcut *ptx_find_shortcut(struct text spelling);
/* NULL if there is no shortcut, or none for such operands. */
handler *ptx_shortcut_handler(const struct shortcut *shortcut,
                              const struct instruction *instruction);

/* memory.c */
handler *ptx_memory_handler(const struct instruction *instruction);

/* A stretch of one state space. Lane L finds address A at host + A + L * lane_stride. */
struct region {
    uint64_t start, size;
    uintptr_t host;
    size_t lane_stride;
    bool writable, counted;
};

bool ptx_find_region(struct warp *warp, enum space space, uint64_t address, struct region *region);

struct access {
    enum space space;
    uint64_t address;
    unsigned bytes;
    bool loads, stores;
};

/* Checks and counts one lane's access, and returns where it goes. */
void *ptx_locate(struct warp *warp, const struct instruction *instruction, unsigned lane,
                 struct access access);
handler ptx_load, ptx_store;
/* One step of an atomic's or a redux's operation. */
uint64_t ptx_reduce(const struct mnemonic *is, uint64_t old, uint64_t value);

static inline uint64_t address_of(const struct warp *warp, const struct instruction *instruction,
                                  unsigned lane) {
    uint64_t address = read_lane(warp, instruction->address, lane) + instruction->offset;
    return instruction->address & IS_WIDE ? address : (uint32_t)address;
}

/* transfers.c: the shortcuts of loads and stores. NULL if there is none. */
handler *ptx_transfer_handler(const struct instruction *instruction);

/* collective.c and matrix.c */
uint32_t ptx_members(const struct warp *warp, const struct instruction *instruction, unsigned lane);
/* Completes the collectives at which these paths have met. */
void ptx_exchange(struct warp *warp, struct path *const paths[], size_t count);
handler ptx_matrix_step;

/* system.c */
handler ptx_system_step;
int ptx_find_special(struct text name); /* -1 for none */

/* builtins.c: functions that the driver provides. */
void ptx_call_builtin(struct warp *warp, const struct instruction *instruction, uint32_t lanes);

#endif
