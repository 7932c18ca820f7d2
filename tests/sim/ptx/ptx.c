/* The engine's entry points: locking, and doing each step only when it is first needed. */
#include "cubin.h"
#include "image.h"
#include "machine.h"

enum { MAX_THREADS = MAX_WARPS * LANES };

struct ptx_module *ptx_module_open(const void *image, bool copy) {
    size_t size;
    image = ptx_image_identify(image, &size);
    if (!image)
        return NULL;
    struct ptx_module *module = zeroed(sizeof *module);
    pthread_mutex_init(&module->lock, NULL);
    if (copy)
        image = module->image_copy = memcpy(must_have(malloc(size)), image, size);
    module->image = image;
    module->image_size = size;
    return module;
}

void ptx_module_close(struct ptx_module *module) {
    struct symbol *symbol = module->symbols;
    HASH_CLEAR(hh, module->symbols);
    while (symbol) {
        struct symbol *next = symbol->hh.next;
        if (symbol->kernel) {
            if (symbol->kernel->program)
                ptx_free_program(symbol->kernel->program);
            free(symbol->kernel->params.at);
        }
        free(symbol->kernel);
        free(symbol->storage);
        free(symbol->name);
        free(symbol);
        symbol = next;
    }
    pthread_mutex_destroy(&module->lock);
    free(module->kernels.at);
    free(module->variables_in_use.at);
    free(module->ptx);
    free(module->cubin);
    free(module->image_copy);
    free(module);
}

/* After this the table of symbols and the list of kernels never change, and need no lock. */
static struct ptx_module *indexed(struct ptx_module *module) {
    pthread_mutex_lock(&module->lock);
    if (!module->indexed) {
        struct contents contents = ptx_image_unpack(module->image, module->image_size);
        module->ptx = contents.ptx;
        module->cubin = contents.cubin;
        if (module->ptx)
            ptx_module_index_text(module);
        else if (module->cubin)
            ptx_cubin_index(module);
        module->indexed = true;
    }
    pthread_mutex_unlock(&module->lock);
    return module;
}

size_t ptx_module_kernel_count(struct ptx_module *module) {
    return indexed(module)->kernels.count;
}

struct ptx_kernel *ptx_module_kernel_at(struct ptx_module *module, size_t index) {
    return index < indexed(module)->kernels.count ? module->kernels.at[index] : NULL;
}

struct ptx_kernel *ptx_module_find_kernel(struct ptx_module *module, const char *name) {
    struct symbol *symbol = ptx_module_symbol(indexed(module), (struct text){name, strlen(name)});
    return symbol ? symbol->kernel : NULL;
}

void *ptx_module_find_variable(struct ptx_module *module, const char *name, size_t *size) {
    struct symbol *symbol = ptx_module_symbol(indexed(module), (struct text){name, strlen(name)});
    if (!symbol || symbol->kind != SYMBOL_VARIABLE || symbol->declaration.space == SPACE_SHARED)
        return NULL;
    pthread_mutex_lock(&module->lock);
    void *storage = (void *)ptx_symbol_address(module, symbol);
    pthread_mutex_unlock(&module->lock);
    if (size)
        *size = symbol->declaration.size;
    return storage;
}

const char *ptx_kernel_name(const struct ptx_kernel *kernel) {
    return kernel->info.name;
}

/* The kernel of that name with 4 in place of the 8 that `digit` points to. */
static const struct symbol *narrower_sibling(const struct ptx_kernel *kernel, const char *digit) {
    char *name = must_have(strdup(kernel->info.name));
    name[digit - kernel->info.name] = '4';
    struct symbol *sibling = ptx_module_symbol(kernel->module, (struct text){name, strlen(name)});
    free(name);
    return sibling;
}

/* PyTorch compiles some bodies only for certain devices, so that in its compute_120 PTX they are a
 * bare `ret`. The 8-wide elementwise kernel has a 4-wide sibling with the same arguments and
 * elements per block. Its CUTLASS kernels have none, and must not pass for having run. */
static void replace_hollow_body(struct ptx_kernel *kernel) {
    const char *wide = strstr(kernel->info.name, "vectorized_elementwise_kernelILi8E");
    if (kernel->program->functions.at[0]->code.at[0].is.opcode != OP_RET ||
        !(wide || strstr(kernel->info.name, "x_kernel_for_sm")))
        return;
    ptx_free_program(kernel->program);
    kernel->program = NULL;
    const struct symbol *sibling = wide ? narrower_sibling(kernel, strchr(wide, '8')) : NULL;
    if (sibling && sibling->definition) {
        kernel->params.count = kernel->info.param_bytes = 0;
        ptx_decode(kernel, sibling);
    }
}

static void describe(struct ptx_kernel *kernel) {
    struct ptx_kernel_info *info = &kernel->info;
    info->max_threads = MAX_THREADS;
    info->arch = kernel->module->arch;
    if (kernel->symbol->definition) {
        ptx_decode(kernel, kernel->symbol);
        replace_hollow_body(kernel);
    } else if (kernel->module->cubin) {
        ptx_cubin_describe(kernel);
    }
    info->executable = kernel->program;
    info->params = kernel->params.at;
    info->param_count = kernel->params.count;
    if (info->param_count)
        info->param_bytes =
            info->params[info->param_count - 1].offset + info->params[info->param_count - 1].size;
}

const struct ptx_kernel_info *ptx_kernel_info(struct ptx_kernel *kernel) {
    if (!kernel->described) {
        pthread_mutex_lock(&kernel->module->lock);
        if (!kernel->described)
            describe(kernel);
        kernel->described = true;
        pthread_mutex_unlock(&kernel->module->lock);
    }
    return &kernel->info;
}

void ptx_run(struct ptx_kernel *kernel, const struct ptx_launch *launch,
             struct ptx_result *result) {
    *result = (struct ptx_result){.fault = PTX_OK};
    if (ptx_kernel_info(kernel)->executable) {
        ptx_run_program(kernel, launch, result);
    } else {
        result->fault = PTX_FAULT_UNSUPPORTED;
        snprintf(result->message, sizeof result->message, "there is no PTX for %s",
                 kernel->info.name);
    }
}
