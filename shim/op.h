/* An op is one kernel launch, device-to-device copy or memset, as a plain value that can be held,
 * compared and launched later. It names no stream: that belongs to whoever holds it. */
#ifndef TGSHIM_OP_H
#define TGSHIM_OP_H

#include "driver/kernels.h"

typedef enum { OP_KERNEL, OP_COPY, OP_MEMSET } OpKind;

/* The launch attributes that a graph node can carry. All zero is a launch that gave none. */
typedef struct {
    uint8_t cluster[3];
    uint8_t cluster_policy;
    uint8_t sync_domain;
    uint8_t present; /* a bit for each ATTRIBUTE_* that the launch gave */
    int16_t priority;
} Attributes;

enum {
    ATTRIBUTE_CLUSTER = 1 << 0,
    ATTRIBUTE_CLUSTER_POLICY = 1 << 1,
    ATTRIBUTE_SYNC_DOMAIN = 1 << 2,
    ATTRIBUTE_PRIORITY = 1 << 3,
};

/* What must be the same for two ops to be the same step of a trace. It has no padding. */
typedef struct {
    Kernel *kernel; /* NULL for a copy or a memset */
    uint16_t block[3];
    uint16_t kind;
    uint32_t shared_bytes;
    uint32_t settings; /* the kernel's function attributes at the launch; a memset's element size */
    Attributes attributes;
} Token;

/* The arguments of OP_COPY and OP_MEMSET. Both lie in plain device memory. */
typedef struct {
    CUdeviceptr destination, source;
    uint64_t bytes;
} CopyArguments;

typedef struct {
    CUdeviceptr destination;
    uint64_t value, count; /* count is in elements of token.settings bytes: 1, 2 or 4 */
} MemsetArguments;

typedef struct {
    Token token;
    uint32_t grid[3];
    uint32_t size;      /* of the arguments */
    uint8_t *arguments; /* 16-aligned, packed at the kernel's own parameter offsets */
    uint64_t mark;      /* lifetimes_now() when the program made the call */
} Op;

enum { OP_MAX_ARGUMENTS = 32768 };

static inline bool token_equal(const Token *left, const Token *right) {
    return __builtin_memcmp(left, right, sizeof *left) == 0;
}

static inline uint64_t token_hash(const Token *token) {
    uint64_t words[4];
    __builtin_memcpy(words, token, sizeof words);
    return hash_word(words[0] + words[2] * 0x100000001b3U,
                     words[1] + words[3] * 0xc2b2ae3d27d4eb4fU);
}

/* The kernel's mangled name, "copy" or "memset". */
const char *token_name(const Token *token);

static inline const char *op_name(const Op *op) {
    return token_name(&op->token);
}

/* Hands one op to the real driver, in the current context. */
CUresult op_launch(const Op *op, CUstream stream);

/* Makes `copy` own a copy of `op`'s arguments. False when out of memory. */
bool op_clone(Op *copy, const Op *op);
void op_release(Op *clone);

/* Points at each of a kernel's arguments, as the driver takes them. */
void op_parameters(const Op *op, void *pointers[KERNEL_MAX_PARAMETERS]);

/* Writes the attributes in the driver's form, and returns how many there are. */
enum { OP_MAX_ATTRIBUTES = 4 };
unsigned op_attributes(const Op *op, CUlaunchAttribute list[OP_MAX_ATTRIBUTES]);

#endif
