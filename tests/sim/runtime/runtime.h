/* The stand-in for the CUDA runtime. It reaches the driver as the real one does, with one dlsym and
 * then cuGetProcAddress, so whatever is preloaded sees the same doors used.
 *
 * Runtime and driver share their handles, and nearly all error codes and enumerators. */
#ifndef TGSIM_RUNTIME_H
#define TGSIM_RUNTIME_H

#include <cuda.h>
#include <cuda_runtime_api.h>
#include <stdbool.h>
#include <stdint.h>

enum driver_index {
#define ENTRY(name, version, symbol) INDEX_##symbol,
#define PER_THREAD(name, version, symbol, plain) INDEX_##symbol,
#include "driver_entries.inc"
#undef ENTRY
#undef PER_THREAD
    DRIVER_ENTRY_COUNT
};

extern void *driver_entries[DRIVER_ENTRY_COUNT];
extern const int runtime_version;

/* The ABI version and stream flavour of `name` that cuda.h selects. */
#define DRIVER(name) DRIVER_SYMBOL(name)
#define DRIVER_SYMBOL(symbol) ((__typeof__(&(symbol)))driver_entries[INDEX_##symbol])

#define ADDRESS(pointer) ((CUdeviceptr)(pointer))

CUresult need_driver(void);
CUresult need_context(void); /* makes the thread's device's primary context current, if none is */
CUresult primary_context(int device, CUcontext *context);
cudaError_t remember(int result); /* for cudaGetLastError */
bool is_exiting(void);

#define TRY(expression)               \
    do {                              \
        int failure = (expression);   \
        if (failure)                  \
            return remember(failure); \
    } while (0)

/* The whole body of a call that is one call of the driver. */
#define FORWARD(name, ...) \
    TRY(need_context());   \
    return remember(DRIVER(name)(__VA_ARGS__))

/* Defines an export that the CUDA 13 headers do not declare, or declare otherwise. */
#define EXPORT(type, symbol, ...)                       \
    type export_##symbol(__VA_ARGS__) __asm__(#symbol); \
    type export_##symbol(__VA_ARGS__)

/* From a kernel's host stub, or a cudaKernel_t; and from a variable's host shadow. */
int find_kernel(const void *function, CUkernel *kernel);
int find_variable(const void *shadow, CUdeviceptr *address, size_t *size);

#endif
