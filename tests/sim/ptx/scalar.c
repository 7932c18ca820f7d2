/* Runs an instruction that is a function of one lane's registers, a lane at a time. */
#include "bits.h"
#include "units.h"

#include <fenv.h>

static enum outcome compare(const struct mnemonic *is, uint64_t left, uint64_t right) {
    enum type type = element_of(is->source_type);
    if (is_float(type)) {
        double first = ptx_float_value(type, left, is->modifiers);
        double second = ptx_float_value(type, right, is->modifiers);
        return first < second    ? LESS
               : first > second  ? GREATER
               : first == second ? EQUAL
                                 : UNORDERED;
    }
    left = extend(type, left);
    right = extend(type, right);
    if (left == right)
        return EQUAL;
    return (is_signed(type) ? (int64_t)left < (int64_t)right : left < right) ? LESS : GREATER;
}

static bool combine(const struct mnemonic *is, bool holds, bool other) {
    return is->modifiers & AND   ? holds && other
           : is->modifiers & OR  ? holds || other
           : is->modifiers & XOR ? holds != other
                                 : holds;
}

/* The high half of the result is for a second predicate. */
static uint64_t set(const struct mnemonic *is, const uint64_t in[MAX_INPUTS]) {
    bool paired = is_pair(is->source_type);
    bool holds = compare(is, in[0], in[1]) & is->comparison;
    bool other_holds = paired ? compare(is, in[0] >> 16, in[1] >> 16) & is->comparison : !holds;
    uint64_t first = combine(is, holds, in[2]), second = combine(is, other_holds, in[2]);
    if (is->opcode == OP_SETP)
        return first * UINT32_MAX | second * UINT32_MAX << 32;
    uint64_t truth = is_float(is->type) ? ptx_float_bits(element_of(is->type), 1, 0)
                     : paired           ? UINT16_MAX
                                        : UINT32_MAX;
    return first * truth | (paired ? second * truth << 16 : 0);
}

static bool compute(const struct instruction *instruction, const uint64_t in[MAX_INPUTS],
                    uint64_t *result) {
    const struct mnemonic *is = &instruction->is;
    switch (is->opcode) {
    case OP_MOV:
        *result = in[0];
        return true;
    case OP_PACK:
        *result = 0;
        for (unsigned parts = instruction->operand_count - 1, part = 0; part < parts; part++) {
            unsigned width = 8 * bytes_of(is->type) / parts;
            *result |= (in[part] & low_bits(width)) << part * width;
        }
        return true;
    case OP_SELP:
        *result = in[2] ? in[0] : in[1];
        return true;
    case OP_SLCT:
        *result = compare(is, in[2], 0) & (EQUAL | GREATER) ? in[0] : in[1];
        return true;
    case OP_SET:
    case OP_SETP:
        *result = set(is, in);
        return true;
    case OP_CVT:
        *result = ptx_convert(is, in);
        return true;
    case OP_CVTA:
        *result = is->modifiers & TO ? in[0] - window_of(is->space) : in[0] + window_of(is->space);
        return true;
    case OP_ISSPACEP:
        *result = space_of(in[0]) == is->space ? UINT32_MAX : 0;
        return is->space != SPACE_CONST; /* constants are host memory, as globals are */
    default:
        return (is_float(is->type) ? ptx_compute_float : ptx_compute_integer)(is, in, result);
    }
}

static void read_inputs(const struct warp *warp, const struct instruction *instruction,
                        unsigned lane, uint64_t in[MAX_INPUTS]) {
    for (unsigned input = 0; input < MAX_INPUTS; input++)
        in[input] = input + 1 < instruction->operand_count
                        ? read_lane(warp, instruction->operands[input + 1], lane)
                        : 0;
}

static void step(struct warp *warp, const struct instruction *instruction, uint32_t lanes) {
    FOR_EACH_LANE(lane, lanes) {
        uint64_t in[MAX_INPUTS], result;
        read_inputs(warp, instruction, lane, in);
        if (!compute(instruction, in, &result))
            fail_unsupported(warp, instruction);
        write_lane(warp, instruction->operands[0], lane, result);
        if (instruction->second_result)
            write_lane(warp, instruction->second_result, lane, result >> 32);
    }
}

static void step_with_rounding(struct warp *warp, const struct instruction *instruction,
                               uint32_t lanes) {
    uint64_t modifiers = instruction->is.modifiers;
    fesetround(modifiers & RZ ? FE_TOWARDZERO : modifiers & RM ? FE_DOWNWARD : FE_UPWARD);
    step(warp, instruction, lanes);
    fesetround(FE_TONEAREST);
}

/* add, sub and mad, with a carry in or out. For a subtraction the flag is a borrow. */
static void step_with_carry(struct warp *warp, const struct instruction *instruction,
                            uint32_t lanes) {
    const struct mnemonic *is = &instruction->is;
    unsigned width = 8 * bytes_of(is->type);
    bool takes_carry = is->opcode == OP_ADDC || is->opcode == OP_SUBC || is->opcode == OP_MADC;
    FOR_EACH_LANE(lane, lanes) {
        uint64_t in[MAX_INPUTS];
        read_inputs(warp, instruction, lane, in);
        if (is->opcode == OP_MAD || is->opcode == OP_MADC) {
            struct mnemonic multiply = {
                .opcode = OP_MUL, .type = is->type, .modifiers = is->modifiers};
            ptx_compute_integer(&multiply, in, &in[0]);
            in[1] = in[2];
        }
        unsigned __int128 left = in[0] & low_bits(width), right = in[1] & low_bits(width);
        right += takes_carry && warp->carry >> lane & 1;
        unsigned __int128 sum =
            is->opcode == OP_SUB || is->opcode == OP_SUBC ? left - right : left + right;
        write_lane(warp, instruction->operands[0], lane, (uint64_t)sum);
        if (is->modifiers & CC)
            warp->carry = (warp->carry & ~(1U << lane)) | (uint32_t)(sum >> width & 1) << lane;
    }
}

static void unpack(struct warp *warp, const struct instruction *instruction, uint32_t lanes) {
    unsigned parts = instruction->operand_count - 1;
    unsigned width = 8 * bytes_of(instruction->is.type) / parts;
    FOR_EACH_LANE(lane, lanes) {
        uint64_t whole = read_lane(warp, instruction->operands[parts], lane);
        for (unsigned part = 0; part < parts; part++)
            write_lane(warp, instruction->operands[part], lane, whole >> part * width);
    }
}

static void reject(struct warp *warp, const struct instruction *instruction, uint32_t lanes) {
    (void)lanes;
    fail_unsupported(warp, instruction);
}

handler *ptx_scalar_handler(const struct instruction *instruction) {
    const struct mnemonic *is = &instruction->is;
    if (instruction->operand_count < 2 || instruction->operand_count > MAX_INPUTS + 1 ||
        instruction->operands[0] & IN_POOL)
        return reject;
    if ((is->opcode == OP_MIN || is->opcode == OP_MAX) && instruction->operand_count > 3)
        return reject;
    if (is->opcode == OP_UNPACK)
        return unpack;
    if (is->modifiers & CC || is->opcode == OP_ADDC || is->opcode == OP_SUBC ||
        is->opcode == OP_MADC)
        return step_with_carry;
    return is->modifiers & (RZ | RM | RP) ? step_with_rounding : step;
}
