/* Integer and bitwise instructions on one lane. Inputs are first extended to 64 bits. */
#include "bits.h"
#include "units.h"

static uint64_t at_most(uint64_t value, uint64_t limit) {
    return value < limit ? value : limit;
}

static uint64_t saturate(const struct mnemonic *is, uint64_t sum) {
    int64_t value = (int64_t)sum;
    if (!(is->modifiers & SAT))
        return sum;
    return value > INT32_MAX ? INT32_MAX : value < INT32_MIN ? INT32_MIN : value;
}

static uint64_t multiply(const struct mnemonic *is, uint64_t left, uint64_t right) {
    if (!(is->modifiers & HI))
        return left * right;
    unsigned width = 8 * bytes_of(is->type);
    if (is_signed(is->type))
        return (uint64_t)((__int128)(int64_t)left * (int64_t)right >> width);
    return (uint64_t)((unsigned __int128)left * right >> width);
}

static uint64_t field(uint64_t value, unsigned position, unsigned width, bool as_signed) {
    return as_signed ? (uint64_t)sign_extend(value >> position, width)
                     : value >> position & low_bits(width);
}

/* A GPU does not trap: dividing by zero gives all ones. */
static uint64_t divide(const struct mnemonic *is, uint64_t left, uint64_t right) {
    bool quotient = is->opcode == OP_DIV;
    if (!right)
        return UINT64_MAX;
    if (!is_signed(is->type))
        return quotient ? left / right : left % right;
    if (right == UINT64_MAX)
        return quotient ? -left : 0;
    return quotient ? (int64_t)left / (int64_t)right : (int64_t)left % (int64_t)right;
}

static uint64_t find_top_bit(const struct mnemonic *is, uint64_t value) {
    if (is_signed(is->type) && (int64_t)value < 0)
        value = ~value;
    if (!value)
        return UINT32_MAX;
    unsigned position = 63 - __builtin_clzll(value);
    return is->modifiers & SHIFTAMT ? 8 * bytes_of(is->type) - 1 - position : position;
}

static uint64_t reverse(uint64_t value, unsigned width) {
    uint64_t reversed = 0;
    for (unsigned bit = 0; bit < width; bit++)
        reversed = reversed << 1 | (value >> bit & 1);
    return reversed;
}

static uint64_t extract(enum type type, uint64_t value, uint8_t position, uint8_t length) {
    if (!length)
        return 0;
    if (is_signed(type))
        return sign_extend((int64_t)value >> at_most(position, 63), at_most(length, 64));
    return position < 64 ? field(value, position, length, false) : 0;
}

static uint64_t insert(uint64_t part, uint64_t whole, uint8_t position, uint8_t length) {
    if (position >= 64)
        return whole;
    uint64_t mask = low_bits(length) << position;
    return (whole & ~mask) | (part << position & mask);
}

static uint64_t dot_product(const struct mnemonic *is, const uint64_t in[MAX_INPUTS]) {
    unsigned width = is->opcode == OP_DP4A ? 8 : 16, first_byte = is->modifiers & HI ? 2 : 0;
    uint64_t sum = in[2];
    for (unsigned term = 0; term < 32 / width; term++)
        sum += field(in[0], term * width, width, is_signed(is->type)) *
               field(in[1], (first_byte + term) * 8, 8, is_signed(is->source_type));
    return sum;
}

static uint64_t look_up_bits(const uint64_t in[MAX_INPUTS]) {
    uint64_t result = 0;
    for (unsigned row = 0; row < 8; row++)
        if (in[3] >> row & 1)
            result |= (row & 4 ? in[0] : ~in[0]) & (row & 2 ? in[1] : ~in[1]) &
                      (row & 1 ? in[2] : ~in[2]);
    return result;
}

static uint64_t permute(uint64_t bytes, uint64_t selectors) {
    uint64_t result = 0;
    for (unsigned place = 0; place < 4; place++, selectors >>= 4) {
        uint8_t byte = bytes >> 8 * (selectors & 7);
        result |= (uint64_t)(selectors & 8 ? (byte >> 7) * 0xff : byte) << 8 * place;
    }
    return result;
}

static unsigned shift_count(const struct mnemonic *is, uint64_t count) {
    return is->modifiers & CLAMP ? at_most(count, 32) : count & 31;
}

bool ptx_compute_integer(const struct mnemonic *is, const uint64_t in[MAX_INPUTS],
                         uint64_t *result) {
    uint64_t left = extend(is->type, in[0]), right = extend(is->type, in[1]);
    uint64_t joined = right << 32 | (uint32_t)left;
    unsigned width = 8 * bytes_of(is->type);
    bool sign = is_signed(is->type), less = sign ? (int64_t)left < (int64_t)right : left < right;
    /* clang-format off */
    switch (is->opcode) {
    case OP_ADD: *result = saturate(is, left + right); break;
    case OP_SUB: *result = saturate(is, left - right); break;
    case OP_MUL: *result = multiply(is, left, right); break;
    case OP_MAD:
        *result = saturate(is, multiply(is, left, right) +
                                   (is->modifiers & WIDE ? in[2] : extend(is->type, in[2])));
        break;
    case OP_MUL24:
        *result = field(left, 0, 24, sign) * field(right, 0, 24, sign) >>
                  (is->modifiers & HI ? 16 : 0);
        break;
    case OP_SAD: *result = in[2] + (less ? right - left : left - right); break;
    case OP_DIV:
    case OP_REM: *result = divide(is, left, right); break;
    case OP_ABS: *result = (int64_t)left < 0 ? -left : left; break;
    case OP_NEG: *result = -left; break;
    case OP_MIN: *result = less ? left : right; break;
    case OP_MAX: *result = less ? right : left; break;
    case OP_POPC: *result = __builtin_popcountll(left); break;
    case OP_CLZ: *result = left ? __builtin_clzll(left) - (64 - width) : width; break;
    case OP_BFIND: *result = find_top_bit(is, left); break;
    case OP_BREV: *result = reverse(left, width); break;
    case OP_BFE: *result = extract(is->type, left, in[1], in[2]); break;
    case OP_BFI: *result = insert(left, right, in[2], in[3]); break;
    case OP_BMSK: *result = low_bits(shift_count(is, right)) << shift_count(is, left); break;
    case OP_DP4A:
    case OP_DP2A: *result = dot_product(is, in); break;
    case OP_AND: *result = left & right; break;
    case OP_OR: *result = left | right; break;
    case OP_XOR: *result = left ^ right; break;
    case OP_NOT: *result = ~left; break;
    case OP_CNOT: *result = !left; break;
    case OP_LOP3: *result = look_up_bits(in); break;
    case OP_SHL: *result = in[1] < width ? left << in[1] : 0; break;
    case OP_SHR:
        *result = sign ? (uint64_t)((int64_t)left >> at_most(in[1], 63))
                       : in[1] < width ? left >> in[1] : 0;
        break;
    case OP_SHF:
        *result = is->modifiers & LEFT ? joined << shift_count(is, in[2]) >> 32
                                       : joined >> shift_count(is, in[2]);
        break;
    case OP_PRMT: *result = permute(joined, in[2]); break;
    default: return false;
    }
    /* clang-format on */
    return true;
}
