#include "decoder.h"

enum { MAX_NESTING = 64 };

uint32_t ptx_place(uint32_t *used, const struct declaration *declared) {
    uint32_t offset = round_up(*used, declared->alignment);
    *used = offset + declared->size;
    return offset;
}

void ptx_need_function(struct decoder *decoder, const struct symbol *symbol) {
    struct program *program = decoder->program;
    for (size_t index = 0; index < program->functions.count; index++)
        if (program->functions.at[index]->symbol == symbol)
            return;
    struct function *function = zeroed(sizeof *function);
    function->symbol = symbol;
    APPEND(program->functions, function);
}

static void emit_plain(struct decoder *decoder, enum opcode opcode, enum unit unit) {
    ptx_emit(decoder, (struct instruction){.is = {.opcode = opcode, .unit = unit}});
}

static struct slot declare_local(struct decoder *decoder, struct declaration declared) {
    declared.space = SPACE_LOCAL;
    uint32_t offset = ptx_place(&decoder->local_bytes, &declared);
    if (decoder->function->local_bytes < decoder->local_bytes)
        decoder->function->local_bytes = decoder->local_bytes;
    APPEND(decoder->names, (struct name){.declared = declared, .offset = offset});
    return (struct slot){offset, declared.size};
}

static void declare(struct decoder *decoder, struct declaration declared) {
    struct name name = {.declared = declared};
    if (declared.is_register) {
        if (take_if(&decoder->lexer, '<')) {
            name.register_count = ptx_take_number(&decoder->lexer, TYPE_U32);
            decoder->failed |= !take_if(&decoder->lexer, '>');
        }
        name.registers = zeroed((name.register_count + 1) * sizeof(operand));
        APPEND(decoder->names, name);
    } else if (declared.space == SPACE_SHARED) {
        name.offset = ptx_place(&decoder->program->shared_bytes, &declared);
        APPEND(decoder->names, name);
    } else if (declared.space == SPACE_LOCAL || declared.space == SPACE_PARAM) {
        declare_local(decoder, declared);
    } else {
        decoder->failed = true;
    }
}

static void decode_directive(struct decoder *decoder) {
    struct lexer *lexer = &decoder->lexer;
    if (text_is(lexer->token, ".loc")) {
        ptx_skip_line(lexer);
        return;
    }
    if (ptx_is_listed(lexer->token, ".pragma .callprototype .calltargets")) {
        ptx_skip_statement(lexer);
        return;
    }
    struct declaration declared;
    do {
        if (ptx_take_declaration(lexer, &declared))
            declare(decoder, declared);
        else
            decoder->failed = true;
    } while (!decoder->failed && take_if(lexer, ','));
    decoder->failed = decoder->failed || !take_if(lexer, ';');
}

/* The table of a `brx.idx` becomes a row of branches, behind one that leads over them. */
static void decode_branch_targets(struct decoder *decoder, struct text label) {
    struct function *function = decoder->function;
    size_t lead = function->code.count;
    emit_plain(decoder, OP_BRA, UNIT_CONTROL);
    APPEND(decoder->labels, (struct label){label, lead + 1});
    ptx_take(&decoder->lexer);
    do
        ptx_emit_jump(decoder, function->code.at[lead], ptx_take(&decoder->lexer));
    while (take_if(&decoder->lexer, ','));
    function->code.at[lead].offset = (int64_t)function->code.count;
    decoder->failed |= !take_if(&decoder->lexer, ';');
}

static void decode_statement(struct decoder *decoder) {
    struct lexer after = decoder->lexer;
    struct text first = ptx_take(&after);
    decoder->statement = first.start;
    if (first.start[0] == '.') {
        decode_directive(decoder);
    } else if (take_if(&after, ':')) {
        decoder->lexer = after;
        if (text_is(after.token, ".branchtargets"))
            decode_branch_targets(decoder, first);
        else
            APPEND(decoder->labels, (struct label){first, decoder->function->code.count});
    } else {
        ptx_decode_instruction(decoder);
    }
    if (decoder->failed) {
        decoder->failed = false;
        decoder->lexer = ptx_lexer_at(first.start);
        ptx_skip_statement(&decoder->lexer);
        emit_plain(decoder, OP_UNSUPPORTED, UNIT_SYSTEM);
    }
}

static int compare_labels(const void *left_label, const void *right_label) {
    struct text left = ((const struct label *)left_label)->name;
    struct text right = ((const struct label *)right_label)->name;
    if (left.length != right.length)
        return left.length < right.length ? -1 : 1;
    return memcmp(left.start, right.start, left.length);
}

/* Binds a scope's jumps to its own labels, and leaves the others to the scope around it. */
static void bind_jumps(struct decoder *decoder, size_t first_label, size_t first_jump) {
    size_t count = decoder->labels.count - first_label, kept = first_jump;
    if (!count)
        return;
    struct label *labels = decoder->labels.at + first_label;
    qsort(labels, count, sizeof *labels, compare_labels);
    for (size_t index = first_jump; index < decoder->jumps.count; index++) {
        struct label jump = decoder->jumps.at[index];
        const struct label *target = bsearch(&jump, labels, count, sizeof *labels, compare_labels);
        if (target)
            decoder->function->code.at[jump.instruction].offset = (int64_t)target->instruction;
        else
            decoder->jumps.at[kept++] = jump;
    }
    decoder->jumps.count = kept;
    decoder->labels.count = first_label;
}

static void forget_names(struct decoder *decoder, size_t kept) {
    while (decoder->names.count > kept)
        free(decoder->names.at[--decoder->names.count].registers);
}

static void decode_scope(struct decoder *decoder, unsigned depth) {
    size_t names = decoder->names.count, labels = decoder->labels.count;
    size_t jumps = decoder->jumps.count;
    uint32_t local_bytes = decoder->local_bytes;
    while (peek(&decoder->lexer) && !take_if(&decoder->lexer, '}')) {
        if (depth < MAX_NESTING && take_if(&decoder->lexer, '{'))
            decode_scope(decoder, depth + 1);
        else if (!take_if(&decoder->lexer, ';'))
            decode_statement(decoder);
    }
    bind_jumps(decoder, labels, jumps);
    forget_names(decoder, names);
    decoder->local_bytes = local_bytes;
}

static void declare_kernel_param(struct decoder *decoder, struct declaration declared) {
    struct ptx_kernel *kernel = decoder->kernel;
    uint32_t offset = ptx_place(&kernel->info.param_bytes, &declared);
    APPEND(kernel->params, (struct ptx_param){offset, declared.size});
    APPEND(decoder->names, (struct name){.declared = declared, .offset = offset});
}

static void take_shape(struct lexer *lexer, uint32_t shape[3]) {
    for (int axis = 0; axis < 3; axis++)
        shape[axis] = !axis || take_if(lexer, ',') ? ptx_take_number(lexer, TYPE_U32) : 1;
}

/* Everything between .entry or .func and the body. */
static void decode_header(struct decoder *decoder) {
    struct lexer *lexer = &decoder->lexer;
    struct function *function = decoder->function;
    struct ptx_kernel_info *info = &decoder->kernel->info;
    struct declaration declared = {0};
    if (take_if(lexer, '(') && ptx_take_declaration(lexer, &declared))
        function->slots.result = declare_local(decoder, declared);
    while (peek(lexer) && !take_if(lexer, '{')) {
        if (text_is(lexer->token, ".param") && ptx_take_declaration(lexer, &declared)) {
            if (function->symbol->kind == SYMBOL_KERNEL)
                declare_kernel_param(decoder, declared);
            else
                APPEND(function->slots.arguments, declare_local(decoder, declared));
            continue;
        }
        struct text word = ptx_take(lexer);
        if (ptx_is_listed(word, ".maxntid .reqntid")) {
            uint32_t shape[3];
            take_shape(lexer, shape);
            info->max_threads = shape[0] * shape[1] * shape[2];
        } else if (text_is(word, ".reqnctapercluster")) {
            take_shape(lexer, info->cluster);
        }
    }
}

static void build_pool(struct decoder *decoder) {
    char *pool = decoder->function->pool = aligned(NARROW_BYTES, decoder->pool_bytes);
    struct constant *constant = decoder->constants;
    HASH_CLEAR(hh, decoder->constants);
    while (constant) {
        struct constant *next = constant->hh.next;
        void *lanes = pool + (constant->place & ~(operand)OPERAND_TAGS);
        for (int lane = 0; lane < LANES; lane++)
            if (constant->place & IS_WIDE)
                ((uint64_t *)lanes)[lane] = constant->key[0];
            else
                ((uint32_t *)lanes)[lane] = constant->key[0];
        free(constant);
        constant = next;
    }
}

static void reject_unbound_jumps(struct decoder *decoder) {
    struct function *function = decoder->function;
    for (size_t index = 0; index < decoder->jumps.count; index++) {
        struct instruction *jump = &function->code.at[decoder->jumps.at[index].instruction];
        decoder->statement = jump->source;
        *jump = (struct instruction){.is = {.opcode = OP_BRA, .unit = UNIT_CONTROL},
                                     .offset = (int64_t)function->code.count};
        emit_plain(decoder, OP_UNSUPPORTED, UNIT_SYSTEM);
    }
    decoder->jumps.count = 0;
}

static void decode_function(struct decoder *decoder, struct function *function) {
    decoder->function = function;
    decoder->lexer = ptx_lexer_at(function->symbol->definition);
    decoder->pool_bytes = decoder->local_bytes = 0;
    ptx_new_register(decoder, false); /* NO_OPERAND, a scratch register */
    decode_header(decoder);
    decode_scope(decoder, 0);
    emit_plain(decoder, OP_RET, UNIT_CONTROL);
    reject_unbound_jumps(decoder);
    forget_names(decoder, 0);
    build_pool(decoder);
    ptx_rank(function);
}

void ptx_decode(struct ptx_kernel *kernel, const struct symbol *entry) {
    struct program *program = kernel->program = zeroed(sizeof *program);
    struct decoder decoder = {.kernel = kernel, .program = program};
    ptx_need_function(&decoder, entry);
    for (size_t index = 0; index < program->functions.count; index++)
        decode_function(&decoder, program->functions.at[index]);
    kernel->info.shared_bytes = program->shared_bytes;
    ptx_forget_spellings(&decoder);
    free(decoder.shared.at);
    free(decoder.names.at);
    free(decoder.labels.at);
    free(decoder.jumps.at);
}

void ptx_free_program(struct program *program) {
    for (size_t index = 0; index < program->functions.count; index++) {
        struct function *function = program->functions.at[index];
        for (size_t call = 0; call < function->calls.count; call++)
            free(function->calls.at[call].slots.arguments.at);
        free(function->calls.at);
        free(function->slots.arguments.at);
        free(function->code.at);
        free(function->pool);
        free(function);
    }
    free(program->functions.at);
    free(program);
}
