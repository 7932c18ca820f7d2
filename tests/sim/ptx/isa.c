#include "isa.h"

#include "alloc.h"

#define AS_TRAITS(name, spelling, bytes, class) [TYPE_##name] = {bytes, CLASS_##class},
const struct type_traits ptx_types[] = {[TYPE_NONE] = {8, CLASS_UNSIGNED}, TYPES(AS_TRAITS)};

struct word {
    const char *spellings;
    uint64_t value;
};

#define TYPE_WORD(name, spelling, ...) {spelling, TYPE_##name},
#define SPACE_WORD(name, spelling) {spelling, SPACE_##name},
#define MODIFIER_WORD(name, spelling) {spelling, name},
#define COMPARISON_WORD(spelling, outcomes) {spelling, outcomes},
static const struct word types[] = {TYPES(TYPE_WORD)};
static const struct word spaces[] = {SPACES(SPACE_WORD)};
static const struct word modifiers[] = {MODIFIERS(MODIFIER_WORD)};
static const struct word comparisons[] = {COMPARISONS(COMPARISON_WORD)};

#define OPCODE_ROW(name, spelling, unit, operands, allowed) \
    [OP_##name] = {spelling, operands, allowed, UNIT_##unit},
static const struct {
    const char *spellings, *operands;
    uint64_t modifiers;
    enum unit unit;
} opcodes[] = {OPCODES(OPCODE_ROW)};

bool ptx_is_listed(struct text word, const char *words) {
    if (!word.length)
        return false;
    for (const char *at = words; (at = strchr(at, word.start[0])); at++)
        if ((at == words || at[-1] == ' ') && !strncmp(at, word.start, word.length) &&
            (at[word.length] == ' ' || !at[word.length]))
            return true;
    return false;
}

static uint64_t look_up(struct text word, const struct word *table, size_t count) {
    for (size_t index = 0; index < count; index++)
        if (ptx_is_listed(word, table[index].spellings))
            return table[index].value;
    return 0;
}

enum type ptx_type_named(struct text word) {
    return (enum type)look_up(word, types, COUNT_OF(types));
}

enum space ptx_space_named(struct text word) {
    return (enum space)look_up(word, spaces, COUNT_OF(spaces));
}

/* Takes the longest run of dotted words that names an opcode, and returns its length. */
static size_t parse_opcode(struct text spelling, struct mnemonic *mnemonic) {
    for (size_t length = spelling.length; length; length--) {
        if (length < spelling.length && spelling.start[length] != '.')
            continue;
        for (size_t opcode = 0; opcode < COUNT_OF(opcodes); opcode++)
            if (ptx_is_listed((struct text){spelling.start, length}, opcodes[opcode].spellings)) {
                *mnemonic =
                    (struct mnemonic){.opcode = (enum opcode)opcode, .unit = opcodes[opcode].unit};
                return length;
            }
    }
    return 0;
}

static bool parse_suffix(struct text word, struct mnemonic *mnemonic) {
    enum type type = ptx_type_named(word);
    if (type) {
        if (!mnemonic->type)
            mnemonic->type = type;
        else if (!mnemonic->source_type)
            mnemonic->source_type = type;
        return true;
    }
    enum space space = ptx_space_named(word);
    if (space) {
        if (!mnemonic->space)
            mnemonic->space = space;
        return true;
    }
    if ((mnemonic->opcode == OP_SET || mnemonic->opcode == OP_SETP) && !mnemonic->comparison) {
        mnemonic->comparison = look_up(word, comparisons, COUNT_OF(comparisons));
        return mnemonic->comparison;
    }
    uint64_t modifier = look_up(word, modifiers, COUNT_OF(modifiers));
    mnemonic->modifiers |= modifier;
    mnemonic->to_integer |= modifier & ROUNDING && word.start[word.length - 1] == 'i';
    return modifier ? modifier & opcodes[mnemonic->opcode].modifiers
                    : ptx_is_listed(word, IGNORED_MODIFIERS);
}

bool ptx_parse_mnemonic(struct text spelling, struct mnemonic *mnemonic) {
    size_t length = parse_opcode(spelling, mnemonic);
    if (!length)
        return false;
    const char *end = spelling.start + spelling.length;
    for (const char *dot = spelling.start + length; dot < end;) {
        const char *next = memchr(dot + 1, '.', end - dot - 1) ?: end;
        if (!parse_suffix((struct text){dot + 1, next - dot - 1}, mnemonic))
            return false;
        dot = next;
    }
    if (!mnemonic->source_type)
        mnemonic->source_type = mnemonic->type;
    return true;
}

enum type ptx_operand_type(const struct mnemonic *mnemonic, size_t place) {
    const char *letters = opcodes[mnemonic->opcode].operands;
    size_t count = strlen(letters);
    switch (letters[place < count ? place : count - 1]) {
    case 'w':
        if (mnemonic->modifiers & WIDE)
            return bytes_of(mnemonic->type) == 4 ? TYPE_U64 : TYPE_U32;
        return mnemonic->type;
    case 't':
        return mnemonic->type;
    case 's':
        return mnemonic->source_type;
    case 'p':
        return TYPE_PRED;
    default:
        return TYPE_U32;
    }
}
