/* Splits NUL-terminated PTX into tokens, and reads the numbers and declarations made of them.
 * A token is a word (dots inside it included), a directive, a string or one other character. */
#ifndef TGSIM_PTX_LEXER_H
#define TGSIM_PTX_LEXER_H

#include "isa.h"

struct lexer {
    struct text token; /* the next to be consumed; empty at the end */
};

struct declaration {
    struct text name;
    bool is_register, is_unsized;
    enum space space;
    enum type type;
    size_t alignment, size;
};

struct lexer ptx_lexer_at(const char *text);
/* Consumes one token and returns it. */
struct text ptx_take(struct lexer *lexer);

static inline char peek(const struct lexer *lexer) {
    return lexer->token.start[0];
}

static inline bool take_if(struct lexer *lexer, char punctuation) {
    if (peek(lexer) != punctuation)
        return false;
    ptx_take(lexer);
    return true;
}

static inline bool at_number(const struct lexer *lexer) {
    return peek(lexer) == '-' || (peek(lexer) >= '0' && peek(lexer) <= '9');
}

/* Each consumes up to and including what it names. */
void ptx_skip_statement(struct lexer *lexer);
void ptx_skip_line(struct lexer *lexer);
void ptx_skip_braces(struct lexer *lexer);

/* A literal, as the bits of `type`. */
uint64_t ptx_take_number(struct lexer *lexer, enum type type);
/* Any `+ 4` or `- 4` that follows. */
int64_t ptx_take_offset(struct lexer *lexer);

/* Reads `.shared .align 4 .b8 name[8]`. After a comma, the declarator alone gives the next name. */
bool ptx_take_declaration(struct lexer *lexer, struct declaration *declaration);

#endif
