#include "decoder.h"
#include "units.h"

/* A kernel spells a few dozen mnemonics thousands of times. */
struct spelling {
    bool known;
    struct mnemonic is;
    const struct shortcut *shortcut;
    UT_hash_handle hh;
};

static const struct spelling *look_up_spelling(struct decoder *decoder, struct text text) {
    struct spelling *spelling;
    HASH_FIND(hh, decoder->spellings, text.start, text.length, spelling);
    if (!spelling) {
        spelling = zeroed(sizeof *spelling);
        spelling->known = ptx_parse_mnemonic(text, &spelling->is);
        spelling->shortcut = ptx_find_shortcut(text);
        HASH_ADD_KEYPTR(hh, decoder->spellings, text.start, text.length, spelling);
    }
    return spelling;
}

void ptx_forget_spellings(struct decoder *decoder) {
    struct spelling *spelling = decoder->spellings;
    HASH_CLEAR(hh, decoder->spellings);
    while (spelling) {
        struct spelling *next = spelling->hh.next;
        free(spelling);
        spelling = next;
    }
}

void ptx_emit(struct decoder *decoder, struct instruction instruction) {
    const struct mnemonic *is = &instruction.is;
    if (is->unit == UNIT_NOTHING)
        return;
    if (!instruction.run)
        instruction.run = is->unit == UNIT_SCALAR   ? ptx_scalar_handler(&instruction)
                          : is->unit == UNIT_MEMORY ? ptx_memory_handler(&instruction)
                          : is->unit == UNIT_SYSTEM ? ptx_system_step
                                                    : NULL;
    instruction.source = decoder->statement;
    decoder->program->lanes_cooperate |= is->unit == UNIT_COLLECTIVE || is->space == SPACE_SHARED ||
                                         is->opcode == OP_ACTIVEMASK || is->opcode == OP_BAR ||
                                         is->opcode == OP_CLUSTER_ARRIVE;
    decoder->program->polls |= is->modifiers & ORDERED || is->opcode == OP_NANOSLEEP;
    APPEND(decoder->function->code, instruction);
}

void ptx_emit_jump(struct decoder *decoder, struct instruction instruction, struct text label) {
    APPEND(decoder->jumps, (struct label){label, decoder->function->code.count});
    ptx_emit(decoder, instruction);
}

static operand allocate(uint32_t *used, bool wide) {
    operand place = *used | (wide ? IS_WIDE : 0);
    *used += wide ? WIDE_BYTES : NARROW_BYTES;
    return place;
}

operand ptx_new_register(struct decoder *decoder, bool wide) {
    return allocate(&decoder->function->register_bytes, wide);
}

static operand constant_of(struct decoder *decoder, uint64_t value, bool wide) {
    const uint64_t key[2] = {value, wide};
    struct constant *constant;
    HASH_FIND(hh, decoder->constants, key, sizeof key, constant);
    if (!constant) {
        constant = zeroed(sizeof *constant);
        memcpy(constant->key, key, sizeof key);
        constant->place = allocate(&decoder->pool_bytes, wide) | IN_POOL;
        HASH_ADD(hh, decoder->constants, key, sizeof key, constant);
    }
    return constant->place;
}

/* Emits a helper instruction ahead of the one being decoded, and returns its result. */
static operand compute(struct decoder *decoder, enum opcode opcode, operand left, operand right) {
    enum type type = left & IS_WIDE ? TYPE_U64 : TYPE_U32;
    operand result = ptx_new_register(decoder, left & IS_WIDE);
    ptx_emit(decoder,
             (struct instruction){
                 .is = {.opcode = opcode, .unit = UNIT_SCALAR, .type = type, .source_type = type},
                 .operands = {result, left, right},
                 .operand_count = 3});
    return result;
}

/* What a name in an operand stands for: a register, if any, plus a number. */
struct value {
    operand base;
    int64_t offset;
    enum space space; /* of a variable */
};

static struct value special(struct decoder *decoder, struct text name, bool wide, int64_t offset) {
    int which = ptx_find_special(name);
    decoder->failed |= which < 0;
    operand result = ptx_new_register(decoder, wide);
    ptx_emit(decoder, (struct instruction){.is = {.opcode = OP_SPECIAL, .unit = UNIT_SYSTEM},
                                           .operands = {result},
                                           .operand_count = 1,
                                           .offset = which});
    return (struct value){.base = result, .offset = offset};
}

#define TEXT(literal) ((struct text){literal, sizeof(literal) - 1})

static struct name *find_name(struct decoder *decoder, struct text text, size_t *number) {
    struct text family = text;
    while (family.length && (unsigned)(family.start[family.length - 1] - '0') < 10)
        family.length--;
    size_t suffix = 0;
    for (size_t at = family.length; at < text.length; at++)
        suffix = suffix * 10 + (text.start[at] - '0');
    for (size_t index = decoder->names.count; index--;) {
        struct name *name = &decoder->names.at[index];
        *number = name->register_count ? suffix : 0;
        if (name->register_count ? family.length < text.length && suffix < name->register_count &&
                                       text_equals(name->declared.name, family)
                                 : text_equals(name->declared.name, text))
            return name;
    }
    return NULL;
}

static uint32_t place_shared(struct decoder *decoder, const struct symbol *symbol) {
    for (size_t index = 0; index < decoder->shared.count; index++)
        if (decoder->shared.at[index].symbol == symbol)
            return decoder->shared.at[index].offset;
    uint32_t offset = ptx_place(&decoder->program->shared_bytes, &symbol->declaration);
    APPEND(decoder->shared, (struct placed_variable){symbol, offset});
    return offset;
}

static struct value resolve_symbol(struct decoder *decoder, struct symbol *symbol, bool wide) {
    if (symbol->declaration.space != SPACE_SHARED)
        return (struct value){.offset =
                                  (int64_t)ptx_symbol_address(decoder->kernel->module, symbol)};
    struct value value = symbol->declaration.is_unsized
                             ? special(decoder, TEXT(DYNAMIC_SHARED_ADDRESS), wide, 0)
                             : (struct value){.offset = place_shared(decoder, symbol)};
    value.space = SPACE_SHARED;
    return value;
}

static struct value resolve(struct decoder *decoder, struct text text, bool wide) {
    size_t number;
    struct name *name = find_name(decoder, text, &number);
    if (name && name->registers) {
        if (!name->registers[number])
            name->registers[number] = ptx_new_register(decoder, bytes_of(name->declared.type) == 8);
        return (struct value){.base = name->registers[number]};
    }
    if (name) {
        struct value value = {.offset = name->offset};
        if (name->declared.space == SPACE_LOCAL && decoder->function->symbol->kind != SYMBOL_KERNEL)
            value = special(decoder, TEXT(FRAME_ADDRESS), wide, name->offset);
        value.space = name->declared.space;
        return value;
    }
    if (text_is(text, "_"))
        return (struct value){.base = ptx_new_register(decoder, wide)};
    struct symbol *symbol = ptx_module_symbol(decoder->kernel->module, text);
    return symbol ? resolve_symbol(decoder, symbol, wide) : special(decoder, text, wide, 0);
}

static struct value take_value(struct decoder *decoder, enum type type) {
    struct lexer *lexer = &decoder->lexer;
    struct value value = at_number(lexer)
                             ? (struct value){.offset = (int64_t)ptx_take_number(lexer, type)}
                             : resolve(decoder, ptx_take(lexer), bytes_of(type) == 8);
    value.offset += ptx_take_offset(lexer);
    return value;
}

static operand materialise(struct decoder *decoder, struct value value, bool wide) {
    if (!value.base)
        return constant_of(decoder, value.offset, wide);
    if (!value.offset)
        return value.base;
    return compute(decoder, OP_ADD, value.base,
                   constant_of(decoder, value.offset, value.base & IS_WIDE));
}

static operand take_operand(struct decoder *decoder, enum type type) {
    if (take_if(&decoder->lexer, '!'))
        return compute(decoder, OP_XOR, take_operand(decoder, TYPE_PRED),
                       constant_of(decoder, UINT32_MAX, false));
    return materialise(decoder, take_value(decoder, type), bytes_of(type) == 8);
}

static void add_operand(struct decoder *decoder, struct instruction *instruction, operand added) {
    if (instruction->operand_count == MAX_OPERANDS)
        decoder->failed = true;
    else
        instruction->operands[instruction->operand_count++] = added;
}

static void take_address(struct decoder *decoder, struct instruction *instruction) {
    struct value value = take_value(decoder, TYPE_U64);
    decoder->failed |= !take_if(&decoder->lexer, ']');
    if (instruction->address) {
        add_operand(decoder, instruction, materialise(decoder, value, true));
        return;
    }
    if (value.space)
        instruction->is.space = value.space;
    else if (instruction->is.space == SPACE_PARAM &&
             decoder->function->symbol->kind != SYMBOL_KERNEL)
        instruction->is.space = SPACE_LOCAL;
    instruction->address = value.base ?: constant_of(decoder, 0, true);
    instruction->offset = value.offset;
}

static bool at_predicate(struct decoder *decoder) {
    size_t number;
    const struct name *name = find_name(decoder, decoder->lexer.token, &number);
    return peek(&decoder->lexer) == '!' || (name && name->declared.type == TYPE_PRED);
}

static void take_operands(struct decoder *decoder, struct instruction *instruction) {
    struct lexer *lexer = &decoder->lexer;
    do {
        if (take_if(lexer, '[')) {
            take_address(decoder, instruction);
            continue;
        }
        /* At run time cp.async could not tell its optional predicate from a size. */
        decoder->failed |= instruction->is.opcode == OP_COPY_ASYNC && at_predicate(decoder);
        bool vector = take_if(lexer, '{');
        if (vector && instruction->is.opcode == OP_MOV)
            instruction->is.opcode = instruction->operand_count ? OP_PACK : OP_UNPACK;
        do {
            enum type type = ptx_operand_type(&instruction->is, instruction->operand_count);
            add_operand(decoder, instruction, take_operand(decoder, type));
        } while (vector && take_if(lexer, ','));
        decoder->failed |= vector && !take_if(lexer, '}');
        if (take_if(lexer, '|'))
            instruction->second_result = take_operand(decoder, TYPE_PRED);
    } while (!decoder->failed && take_if(lexer, ','));
}

static struct slot take_slot(struct decoder *decoder) {
    size_t number;
    const struct name *name = find_name(decoder, ptx_take(&decoder->lexer), &number);
    if (name && name->declared.space == SPACE_LOCAL)
        return (struct slot){name->offset, name->declared.size};
    decoder->failed = true;
    return (struct slot){0};
}

static void take_callee(struct decoder *decoder, struct instruction *instruction,
                        struct call *call) {
    struct ptx_module *module = decoder->kernel->module;
    call->callee = ptx_module_symbol(module, decoder->lexer.token);
    if (call->callee)
        ptx_take(&decoder->lexer);
    else
        add_operand(decoder, instruction, take_operand(decoder, TYPE_U64));
    /* An indirect call may reach any function of the module. */
    for (const struct symbol *symbol = call->callee ?: module->symbols; symbol;
         symbol = call->callee ? NULL : symbol->hh.next)
        if (symbol->kind == SYMBOL_FUNCTION && symbol->definition)
            ptx_need_function(decoder, symbol);
}

/* call (result), callee, (arguments), prototype */
static void take_call(struct decoder *decoder, struct instruction *instruction) {
    struct lexer *lexer = &decoder->lexer;
    struct call call = {0};
    if (take_if(lexer, '(')) {
        call.slots.result = take_slot(decoder);
        decoder->failed |= !take_if(lexer, ')') || !take_if(lexer, ',');
    }
    take_callee(decoder, instruction, &call);
    while (take_if(lexer, ',')) {
        if (!take_if(lexer, '(')) {
            ptx_take(lexer);
            continue;
        }
        while (!decoder->failed && !take_if(lexer, ')')) {
            APPEND(call.slots.arguments, take_slot(decoder));
            take_if(lexer, ',');
        }
    }
    instruction->offset = (int64_t)decoder->function->calls.count;
    APPEND(decoder->function->calls, call);
}

void ptx_decode_instruction(struct decoder *decoder) {
    struct lexer *lexer = &decoder->lexer;
    struct instruction instruction = {0};
    if (take_if(lexer, '@')) {
        instruction.guard_negated = take_if(lexer, '!');
        instruction.guard = take_operand(decoder, TYPE_PRED);
    }
    const struct spelling *spelling = look_up_spelling(decoder, ptx_take(lexer));
    if (!spelling->known) { /* it keeps its guard, so that it faults only if it would run */
        instruction.is = (struct mnemonic){.opcode = OP_UNSUPPORTED, .unit = UNIT_SYSTEM};
        ptx_emit(decoder, instruction);
        ptx_skip_statement(lexer);
        return;
    }
    instruction.is = spelling->is;
    struct text label = {0};
    if (instruction.is.opcode == OP_BRX) {
        add_operand(decoder, &instruction, take_operand(decoder, TYPE_U32));
        take_if(lexer, ',');
    }
    if (instruction.is.opcode == OP_BRA || instruction.is.opcode == OP_BRX)
        label = ptx_take(lexer);
    else if (instruction.is.opcode == OP_CALL)
        take_call(decoder, &instruction);
    else if (peek(lexer) != ';')
        take_operands(decoder, &instruction);
    if (decoder->failed || !take_if(lexer, ';')) {
        decoder->failed = true;
    } else if (label.start) {
        ptx_emit_jump(decoder, instruction, label);
    } else {
        instruction.run = ptx_shortcut_handler(spelling->shortcut, &instruction);
        ptx_emit(decoder, instruction);
    }
}
