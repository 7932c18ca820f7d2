/* What nvcc's start-up code registers. Nothing is loaded until a kernel or variable is first used,
 * since PyTorch registers tens of thousands. */
#include "runtime.h"

#include <pthread.h>
#include <uthash.h>

enum { RECENT_SLOTS = 1021 };

struct binary {
    const void *image;
    CUlibrary library;
    struct symbol *symbols;
};

struct symbol {
    const void *host; /* a kernel's stub or a variable's shadow */
    const char *name;
    struct binary *binary;
    CUkernel kernel;
    bool managed; /* then `host` is a pointer to be filled in */
    struct symbol *next;
    UT_hash_handle hh;
};

static pthread_mutex_t registry_lock = PTHREAD_MUTEX_INITIALIZER;
static struct symbol *symbols;
static struct symbol *recent[RECENT_SLOTS]; /* the full table's chains cost a launch cache misses */

static void *allocate(size_t size) {
    void *memory = calloc(1, size);
    if (!memory)
        abort();
    return memory;
}

EXPORT(struct binary *, __cudaRegisterFatBinary, const void *image) {
    struct binary *binary = allocate(sizeof *binary);
    binary->image = image;
    return binary;
}

EXPORT(void, __cudaRegisterFatBinaryEnd, void) {}

EXPORT(void, __cudaUnregisterFatBinary, struct binary *binary) {
    if (is_exiting())
        return;
    if (binary->library)
        DRIVER(cuLibraryUnload)(binary->library);
    pthread_mutex_lock(&registry_lock);
    memset(recent, 0, sizeof recent);
    for (struct symbol *symbol = binary->symbols, *next; symbol && symbols; symbol = next) {
        next = symbol->next;
        HASH_DEL(symbols, symbol);
        free(symbol);
    }
    pthread_mutex_unlock(&registry_lock);
    free(binary);
}

static void add_symbol(struct binary *binary, const void *host, const char *name, bool managed) {
    struct symbol *symbol = allocate(sizeof *symbol);
    *symbol = (struct symbol){host, name, binary, .managed = managed, .next = binary->symbols};
    binary->symbols = symbol;
    pthread_mutex_lock(&registry_lock);
    HASH_ADD_PTR(symbols, host, symbol);
    pthread_mutex_unlock(&registry_lock);
}

/* These have more arguments, which are of no use here. */
EXPORT(void, __cudaRegisterFunction, struct binary *binary, const void *stub, const char *name) {
    add_symbol(binary, stub, name, false);
}

EXPORT(void, __cudaRegisterVar, struct binary *binary, const void *shadow, const char *name) {
    add_symbol(binary, shadow, name, false);
}

EXPORT(void, __cudaRegisterManagedVar, struct binary *binary, void **pointer, const char *name) {
    add_symbol(binary, pointer, name, true);
}

static struct symbol *find_symbol(const void *host) {
    struct symbol **slot = &recent[(uintptr_t)host % RECENT_SLOTS];
    if (!*slot || (*slot)->host != host)
        HASH_FIND_PTR(symbols, &host, *slot);
    return *slot;
}

static CUresult load(struct binary *binary) {
    CUlibraryOption option = CU_LIBRARY_BINARY_IS_PRESERVED;
    void *value = (void *)1;
    return binary->library ? CUDA_SUCCESS
                           : DRIVER(cuLibraryLoadData)(&binary->library, binary->image, NULL, NULL,
                                                       0, &option, &value, 1);
}

static CUresult locate(const struct symbol *symbol, CUdeviceptr *address, size_t *size) {
    CUresult result = load(symbol->binary);
    return result
               ? result
               : DRIVER(cuLibraryGetGlobal)(address, size, symbol->binary->library, symbol->name);
}

EXPORT(bool, __cudaInitModule, struct binary *binary) {
    CUresult result = need_context();
    pthread_mutex_lock(&registry_lock);
    for (const struct symbol *symbol = binary->symbols; symbol && !result; symbol = symbol->next)
        if (symbol->managed)
            result = locate(symbol, (CUdeviceptr *)symbol->host, NULL);
    pthread_mutex_unlock(&registry_lock);
    return result == CUDA_SUCCESS;
}

int find_kernel(const void *function, CUkernel *kernel) {
    CUresult result = need_context();
    if (result != CUDA_SUCCESS)
        return result;
    pthread_mutex_lock(&registry_lock);
    struct symbol *symbol = find_symbol(function);
    if (symbol && !symbol->kernel && (result = load(symbol->binary)) == CUDA_SUCCESS)
        result = DRIVER(cuLibraryGetKernel)(&symbol->kernel, symbol->binary->library, symbol->name);
    *kernel = symbol ? symbol->kernel : (CUkernel)function;
    pthread_mutex_unlock(&registry_lock);
    return result == CUDA_ERROR_NOT_FOUND ? (int)cudaErrorNoKernelImageForDevice : (int)result;
}

int find_variable(const void *shadow, CUdeviceptr *address, size_t *size) {
    int result = need_context();
    if (result != CUDA_SUCCESS)
        return result;
    pthread_mutex_lock(&registry_lock);
    const struct symbol *symbol = find_symbol(shadow);
    result = symbol ? (int)locate(symbol, address, size) : (int)cudaErrorInvalidSymbol;
    pthread_mutex_unlock(&registry_lock);
    return result;
}

/* <<<...>>> pushes its configuration and the stub pops it. An argument may launch in between. */
enum { MAX_NESTED_LAUNCHES = 8 };

static _Thread_local struct configuration {
    dim3 grid, block;
    size_t shared_bytes;
    cudaStream_t stream;
} configurations[MAX_NESTED_LAUNCHES];
static _Thread_local int configuration_count;

EXPORT(unsigned, __cudaPushCallConfiguration, dim3 grid, dim3 block, size_t shared_bytes,
       cudaStream_t stream) {
    if (configuration_count == MAX_NESTED_LAUNCHES)
        return remember(cudaErrorInvalidConfiguration);
    configurations[configuration_count++] =
        (struct configuration){grid, block, shared_bytes, stream};
    return 0;
}

EXPORT(cudaError_t, __cudaPopCallConfiguration, dim3 *grid, dim3 *block, size_t *shared_bytes,
       cudaStream_t *stream) {
    if (!configuration_count)
        return remember(cudaErrorMissingConfiguration);
    const struct configuration *top = &configurations[--configuration_count];
    *grid = top->grid;
    *block = top->block;
    *shared_bytes = top->shared_bytes;
    *stream = top->stream;
    return cudaSuccess;
}

/* CUDA 13's stubs keep what this returns, and hand it to __cudaLaunchKernel. */
EXPORT(cudaError_t, __cudaGetKernel, const void **kernel, const void *stub) {
    *kernel = stub;
    return cudaSuccess;
}
