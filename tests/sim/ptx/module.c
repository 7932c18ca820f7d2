#include "module.h"

enum { VARIABLE_ALIGNMENT = 256 };

struct symbol *ptx_module_symbol(struct ptx_module *module, struct text name) {
    struct symbol *symbol;
    HASH_FIND(hh, module->symbols, name.start, name.length, symbol);
    return symbol;
}

struct symbol *ptx_module_add(struct ptx_module *module, struct text name, enum symbol_kind kind) {
    struct symbol *symbol = ptx_module_symbol(module, name);
    if (symbol)
        return symbol;
    symbol = zeroed(sizeof *symbol);
    symbol->name = must_have(strndup(name.start, name.length));
    symbol->kind = kind;
    HASH_ADD_KEYPTR(hh, module->symbols, symbol->name, name.length, symbol);
    if (kind == SYMBOL_KERNEL) {
        struct ptx_kernel *kernel = symbol->kernel = zeroed(sizeof *kernel);
        kernel->module = module;
        kernel->symbol = symbol;
        kernel->info.name = symbol->name;
        APPEND(module->kernels, kernel);
    }
    return symbol;
}

static void index_function(struct ptx_module *module, struct lexer *lexer, enum symbol_kind kind) {
    const char *definition = lexer->token.start;
    if (peek(lexer) == '(')
        while (peek(lexer) && !take_if(lexer, ')'))
            ptx_take(lexer);
    struct symbol *symbol = ptx_module_add(module, ptx_take(lexer), kind);
    while (peek(lexer) && peek(lexer) != '{' && peek(lexer) != ';')
        if (text_is(ptx_take(lexer), ".pragma"))
            ptx_skip_statement(lexer);
    if (peek(lexer) == '{') {
        symbol->definition = definition;
        ptx_skip_braces(lexer);
    }
}

static void index_variables(struct ptx_module *module, struct lexer *lexer) {
    struct declaration declaration = {0};
    while (ptx_take_declaration(lexer, &declaration)) {
        struct symbol *symbol = ptx_module_add(module, declaration.name, SYMBOL_VARIABLE);
        symbol->declaration = declaration;
        if (take_if(lexer, '=')) {
            symbol->definition = lexer->token.start;
            if (peek(lexer) == '{')
                ptx_skip_braces(lexer);
        }
        if (!take_if(lexer, ','))
            break;
    }
    ptx_skip_statement(lexer);
}

void ptx_module_index_text(struct ptx_module *module) {
    struct lexer lexer = ptx_lexer_at(module->ptx);
    while (peek(&lexer)) {
        if (peek(&lexer) == '{') { /* debugging sections */
            ptx_skip_braces(&lexer);
        } else if (ptx_is_listed(lexer.token, ".global .const .shared")) {
            index_variables(module, &lexer);
        } else {
            struct text word = ptx_take(&lexer);
            if (text_is(word, ".entry"))
                index_function(module, &lexer, SYMBOL_KERNEL);
            else if (text_is(word, ".func"))
                index_function(module, &lexer, SYMBOL_FUNCTION);
            else if (text_is(word, ".target") && !strncmp(lexer.token.start, "sm_", 3))
                module->arch = strtoul(lexer.token.start + 3, NULL, 10);
        }
    }
}

/* A number, `name+4`, `generic(name)+4`, or one byte of those picked by a mask: `0xff00(name)`. */
static uint64_t take_initial_value(struct ptx_module *module, struct lexer *lexer, enum type type) {
    if (at_number(lexer)) {
        uint64_t number = ptx_take_number(lexer, type);
        if (!number || !take_if(lexer, '('))
            return number;
        uint64_t whole = take_initial_value(module, lexer, TYPE_U64);
        take_if(lexer, ')');
        return (whole & number) >> __builtin_ctzll(number);
    }
    struct text name = ptx_take(lexer);
    if (take_if(lexer, '(')) {
        name = ptx_take(lexer);
        take_if(lexer, ')');
    }
    struct symbol *symbol = ptx_module_symbol(module, name);
    return (symbol ? ptx_symbol_address(module, symbol) : 0) + ptx_take_offset(lexer);
}

static void initialise(struct ptx_module *module, struct symbol *symbol) {
    struct lexer lexer = ptx_lexer_at(symbol->definition);
    size_t step = bytes_of(symbol->declaration.type), filled = 0;
    while (filled < symbol->declaration.size && peek(&lexer) && peek(&lexer) != ';') {
        if (take_if(&lexer, '{') || take_if(&lexer, '}') || take_if(&lexer, ','))
            continue;
        uint64_t value = take_initial_value(module, &lexer, symbol->declaration.type);
        memcpy(symbol->storage + filled, &value, step);
        filled += step;
    }
}

uint64_t ptx_symbol_address(struct ptx_module *module, struct symbol *symbol) {
    if (symbol->kind != SYMBOL_VARIABLE)
        return (uintptr_t)symbol;
    if (!symbol->storage) {
        size_t size = symbol->declaration.size;
        symbol->storage = memset(aligned(VARIABLE_ALIGNMENT, size), 0, size);
        APPEND(module->variables_in_use, symbol);
        if (symbol->definition)
            initialise(module, symbol);
    }
    return (uintptr_t)symbol->storage;
}
