/* What the two halves of the decoder share: decode.c reads statements, scopes and labels, and
 * operands.c turns one instruction's text into operands. */
#ifndef TGSIM_PTX_DECODER_H
#define TGSIM_PTX_DECODER_H

#include "program.h"

/* One declared name. `%r<9>` is one name with nine registers, which get room when first used. */
struct name {
    struct declaration declared;
    size_t register_count; /* 0 unless it is a numbered family */
    operand *registers;
    uint32_t offset; /* a variable's, in its space */
};

struct label {
    struct text name;
    size_t instruction;
};

struct constant {
    uint64_t key[2]; /* the value, and whether it is wide */
    operand place;
    UT_hash_handle hh;
};

struct placed_variable {
    const struct symbol *symbol;
    uint32_t offset;
};

struct decoder {
    struct ptx_kernel *kernel;
    struct program *program;
    LIST_OF(struct placed_variable) shared; /* module variables that this kernel uses */
    struct spelling *spellings;

    /* The rest describes the function being decoded. */
    struct function *function;
    struct lexer lexer;
    LIST_OF(struct name) names;
    LIST_OF(struct label) labels, jumps;
    struct constant *constants;
    uint32_t pool_bytes, local_bytes;
    const char *statement;
    bool failed; /* in this statement */
};

operand ptx_new_register(struct decoder *decoder, bool wide);
/* Lays a variable out after the `*used` bytes of its space. */
uint32_t ptx_place(uint32_t *used, const struct declaration *declared);
/* Adds a function to the program, to be decoded in its turn. */
void ptx_need_function(struct decoder *decoder, const struct symbol *symbol);

/* Decodes the instruction at the lexer, up to its semicolon, or sets `failed`. */
void ptx_decode_instruction(struct decoder *decoder);
void ptx_emit(struct decoder *decoder, struct instruction instruction);
void ptx_emit_jump(struct decoder *decoder, struct instruction instruction, struct text label);
void ptx_forget_spellings(struct decoder *decoder);

#endif
