/* The simulator's execution engine: reads CUDA images and runs their kernels from PTX on the CPU.
 *
 * Everything is lazy. Opening an image only looks at its header; the first look-up unpacks and
 * indexes it; a kernel is decoded when it first runs. Device addresses are host addresses.
 *
 * Any thread may call any function at any time, except that nothing may use a module while it is
 * being closed. A launch runs on the calling thread, and may spin on memory that another thread
 * writes. The engine knows nothing of the driver API. Link with -llz4 -lzstd -lm. */
#ifndef TGSIM_PTX_H
#define TGSIM_PTX_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct ptx_module;
struct ptx_kernel; /* lives as long as its module */

/* Takes a fatbin, its wrapper, an ELF cubin or NUL-terminated PTX. Without `copy` the image must
 * outlive the module. Returns NULL if it is none of those. Each module has its own variables. */
struct ptx_module *ptx_module_open(const void *image, bool copy);
void ptx_module_close(struct ptx_module *module);

size_t ptx_module_kernel_count(struct ptx_module *module);
struct ptx_kernel *ptx_module_kernel_at(struct ptx_module *module, size_t index);
/* NULL if there is no such kernel. One name always gives one pointer. */
struct ptx_kernel *ptx_module_find_kernel(struct ptx_module *module, const char *name);
/* The storage of a __device__, __managed__ or __constant__ variable, or NULL. The module's own
 * kernels can always reach it; those of other modules only if `find_range` knows it. */
void *ptx_module_find_variable(struct ptx_module *module, const char *name, size_t *size);

struct ptx_param {
    uint32_t offset, size;
};

/* From the PTX if the image has any, and else from the cubin that an H100 would load. */
struct ptx_kernel_info {
    const char *name;
    const struct ptx_param *params;
    uint32_t param_count;
    uint32_t param_bytes;  /* the end of the last parameter */
    uint32_t shared_bytes; /* static shared memory */
    uint32_t max_threads;  /* 1024 unless the kernel has launch bounds */
    uint32_t cluster[3];   /* the cluster shape that it was compiled for, or zeros */
    uint32_t arch;         /* 120 for compute_120. CUB picks its launch shapes by this */
    bool executable;       /* false for machine code without PTX */
};

const char *ptx_kernel_name(const struct ptx_kernel *kernel); /* parses nothing */
const struct ptx_kernel_info *ptx_kernel_info(struct ptx_kernel *kernel);

struct ptx_range {
    uintptr_t start;
    size_t size;
    bool read_only;
};

struct ptx_launch {
    uint32_t grid[3], block[3];
    uint32_t cluster[3]; /* zeros for none */
    uint32_t dynamic_shared_bytes;
    bool cooperative;   /* all blocks are resident at once */
    const void *params; /* param_bytes of them, laid out as the kernel's info says */
    uint64_t seed;      /* with the shape above, decides the order of blocks, warps and lanes */
    /* Finds the accessible memory around `address`. Answers are kept until the launch ends. */
    bool (*find_range)(void *context, uintptr_t address, struct ptx_range *range);
    void *context;
};

enum ptx_fault {
    PTX_OK,
    PTX_FAULT_ADDRESS,     /* out of bounds, in any state space */
    PTX_FAULT_MISALIGNED,  /* an access that is not naturally aligned */
    PTX_FAULT_TRAP,        /* `trap`, a stack overflow, or a barrier that cannot be passed */
    PTX_FAULT_ASSERT,      /* __assertfail; the message is what CUDA prints to stderr */
    PTX_FAULT_UNSUPPORTED, /* the kernel has no PTX, or reached something the engine lacks */
};

struct ptx_result {
    enum ptx_fault fault;
    uint64_t bytes_loaded, bytes_stored; /* global memory only; an atomic counts as both */
    char message[1024];                  /* for a fault: one line, with no newline */
};

/* Runs the whole grid, or until the first fault. Device printf goes to stdout. */
void ptx_run(struct ptx_kernel *kernel, const struct ptx_launch *launch, struct ptx_result *result);

#endif
