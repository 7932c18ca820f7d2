/* Code. A module and its CUfunctions belong to one context. A library and its CUkernels belong to
 * none, and get a module in each context that uses them; those modules share their variables. */
#ifndef TGSIM_MODULE_H
#define TGSIM_MODULE_H

#include "../ptx/ptx.h"
#include "base.h"

struct CUfunc_st {
    uint64_t id;
    CUmodule module;
    CUkernel kernel; /* if it came from a library */
    struct ptx_kernel *code;
    const struct ptx_kernel_info *info;
    int attributes[CU_FUNC_ATTRIBUTE_MAX];
    unsigned overridden; /* a bit for each attribute that was set on the function itself */
    CUfunction next;     /* in its module */
};

struct CUkern_st {
    CUlibrary library;
    struct ptx_kernel *code;
    int attributes[MAX_DEVICES][CU_FUNC_ATTRIBUTE_MAX];
    CUfunction last_function;
    CUkernel next; /* in its library */
};

struct CUmod_st {
    CUcontext context;
    CUlibrary library;
    struct ptx_module *code;
    CUfunction functions;
};

CUresult function_check(CUfunction function);
CUresult kernel_handle_check(CUkernel kernel);
CUresult function_of_kernel(CUkernel kernel, CUcontext context, CUfunction *function);
/* For the calls that take either kind of handle. */
CUresult function_resolve(CUfunction *handle, CUcontext context);
void modules_release(CUcontext context);

/* function.c */
void attributes_initialise(int *attributes, const struct ptx_kernel_info *info);
int function_attribute(CUfunction function, CUfunction_attribute attribute);
int function_blocks_per_multiprocessor(CUfunction function, size_t threads, size_t shared_bytes);

#endif
