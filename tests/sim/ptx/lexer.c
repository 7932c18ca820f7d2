#include "lexer.h"

#include "bits.h"

#include <stdlib.h>

static const bool in_word[256] = {
    ['0' ... '9'] = true, ['A' ... 'Z'] = true, ['a' ... 'z'] = true,
    ['_'] = true,         ['$'] = true,         ['%'] = true,
};

static const char *skip_comment(const char *at) {
    if (at[1] == '/')
        return strchrnul(at, '\n');
    if (at[1] != '*')
        return at;
    const char *end = strstr(at + 2, "*/");
    return end ? end + 2 : strchr(at, '\0');
}

static const char *skip_blanks(const char *at) {
    for (;;) {
        while (*at && (unsigned char)*at <= ' ')
            at++;
        const char *after = *at == '/' ? skip_comment(at) : at;
        if (after == at)
            return at;
        at = after;
    }
}

static const char *end_of_token(const char *start) {
    const char *at = start + 1;
    if (*start == '"') {
        at = strchrnul(at, '"');
        return *at ? at + 1 : at;
    }
    if (!in_word[(unsigned char)*start] && *start != '.')
        return *start ? at : start;
    for (;;) {
        while (in_word[(unsigned char)*at])
            at++;
        if (*at == '.' && *start != '.')
            at++;
        else if (at[0] == ':' && at[1] == ':')
            at += 2;
        else
            return at;
    }
}

struct lexer ptx_lexer_at(const char *text) {
    const char *start = skip_blanks(text);
    return (struct lexer){{start, end_of_token(start) - start}};
}

struct text ptx_take(struct lexer *lexer) {
    struct text token = lexer->token;
    *lexer = ptx_lexer_at(token.start + token.length);
    return token;
}

void ptx_skip_statement(struct lexer *lexer) {
    while (peek(lexer) && !take_if(lexer, ';'))
        ptx_take(lexer);
}

void ptx_skip_line(struct lexer *lexer) {
    *lexer = ptx_lexer_at(strchrnul(lexer->token.start, '\n'));
}

/* Indexing a module is nearly all this, so it looks at no tokens. */
void ptx_skip_braces(struct lexer *lexer) {
    const char *at = lexer->token.start;
    for (long depth = 0; *(at += strcspn(at, "{}/"));) {
        if (*at == '/') {
            const char *after = skip_comment(at);
            at = after == at ? at + 1 : after;
        } else if ((depth += *at++ == '{' ? 1 : -1) <= 0) {
            break;
        }
    }
    *lexer = ptx_lexer_at(at);
}

static uint64_t float_literal(double value, enum type type) {
    return type == TYPE_F32 ? bits_of_float((float)value) : bits_of_double(value);
}

uint64_t ptx_take_number(struct lexer *lexer, enum type type) {
    bool negative = take_if(lexer, '-');
    const char *start = lexer->token.start;
    int prefix = start[0] == '0' ? start[1] | 0x20 : 0;
    if (prefix == 'f' || prefix == 'd') {
        uint64_t bits = strtoull(ptx_take(lexer).start + 2, NULL, 16);
        bits ^= (uint64_t)negative << (prefix == 'f' ? 31 : 63);
        if (type == (prefix == 'f' ? TYPE_F64 : TYPE_F32))
            return float_literal(prefix == 'f' ? float_of_bits(bits) : double_of_bits(bits), type);
        return bits;
    }
    if (type == TYPE_F32 || type == TYPE_F64) {
        char *end;
        double value = strtod(start, &end);
        *lexer = ptx_lexer_at(end);
        return float_literal(negative ? -value : value, type);
    }
    ptx_take(lexer);
    uint64_t value = prefix == 'b' ? strtoull(start + 2, NULL, 2) : strtoull(start, NULL, 0);
    if (type == TYPE_PRED)
        return value ? UINT32_MAX : 0;
    return negative ? -value : value;
}

int64_t ptx_take_offset(struct lexer *lexer) {
    uint64_t offset = 0;
    while (take_if(lexer, '+') || peek(lexer) == '-')
        offset += ptx_take_number(lexer, TYPE_S64);
    return (int64_t)offset;
}

static bool take_qualifiers(struct lexer *lexer, struct declaration *declaration) {
    bool describes_target = false; /* what follows .ptr is about the memory pointed to */
    *declaration = (struct declaration){0};
    while (peek(lexer) == '.') {
        struct text word = ptx_take(lexer);
        word = (struct text){word.start + 1, word.length - 1};
        if (text_is(word, "align")) {
            size_t alignment = ptx_take_number(lexer, TYPE_U32);
            if (!describes_target)
                declaration->alignment = alignment;
        } else if (text_is(word, "reg")) {
            declaration->is_register = true;
        } else if (text_is(word, "ptr")) {
            describes_target = true;
        } else if (text_is(word, "attribute")) {
            while (peek(lexer) && !take_if(lexer, ')'))
                ptx_take(lexer);
        } else if (ptx_type_named(word)) {
            declaration->type = ptx_type_named(word);
        } else if (!ptx_space_named(word)) {
            return false;
        } else if (!describes_target) {
            declaration->space = ptx_space_named(word);
        }
    }
    if (!declaration->alignment)
        declaration->alignment = bytes_of(declaration->type);
    return true;
}

bool ptx_take_declaration(struct lexer *lexer, struct declaration *declaration) {
    if (peek(lexer) == '.' && !take_qualifiers(lexer, declaration))
        return false;
    if (!declaration->type || !in_word[(unsigned char)peek(lexer)])
        return false;
    declaration->name = ptx_take(lexer);
    declaration->size = bytes_of(declaration->type);
    while (take_if(lexer, '[')) {
        declaration->is_unsized = !at_number(lexer);
        declaration->size *= at_number(lexer) ? ptx_take_number(lexer, TYPE_U64) : 0;
        if (!take_if(lexer, ']'))
            return false;
    }
    return true;
}
