/* A module's symbols. Indexing notes where each kernel, function and variable is in the text, and
 * reads none of their bodies. All of this is for callers that hold the module's lock. */
#ifndef TGSIM_PTX_MODULE_H
#define TGSIM_PTX_MODULE_H

#include "alloc.h"
#include "lexer.h"
#include "ptx.h"

#include <pthread.h>
#include <uthash.h>

enum symbol_kind { SYMBOL_KERNEL, SYMBOL_FUNCTION, SYMBOL_VARIABLE };

struct symbol {
    char *name;
    enum symbol_kind kind;
    const char *definition; /* after .entry or .func, or a variable's `=`; NULL if there is none */
    struct declaration declaration;
    char *storage; /* a global or constant variable's, once it has been used */
    struct ptx_kernel *kernel;
    UT_hash_handle hh;
};

struct ptx_kernel {
    struct ptx_module *module;
    struct symbol *symbol;
    _Atomic bool described;
    struct ptx_kernel_info info;
    LIST_OF(struct ptx_param) params;
    struct program *program; /* NULL for machine code */
};

struct ptx_module {
    pthread_mutex_t lock;
    const void *image;
    size_t image_size;
    void *image_copy;
    bool indexed;
    char *ptx;
    void *cubin;
    uint32_t arch;
    struct symbol *symbols;
    LIST_OF(struct ptx_kernel *) kernels;
    LIST_OF(struct symbol *) variables_in_use;
};

/* Returns the symbol of that name, which is new unless it was declared before. */
struct symbol *ptx_module_add(struct ptx_module *module, struct text name, enum symbol_kind kind);
struct symbol *ptx_module_symbol(struct ptx_module *module, struct text name);
void ptx_module_index_text(struct ptx_module *module);
/* A variable's storage, initialised on first use. A function's address is that of its symbol. */
uint64_t ptx_symbol_address(struct ptx_module *module, struct symbol *symbol);

#endif
