/* Reads what the driver must know about machine code that it cannot run: names and signatures. */
#ifndef TGSIM_PTX_CUBIN_H
#define TGSIM_PTX_CUBIN_H

#include "module.h"

/* The size of the whole file, or 0 if this ELF is no cubin. */
size_t ptx_cubin_size(const void *cubin);
const char *ptx_cubin_section(const void *cubin, const char *name, size_t *size);

/* Adds the kernels and variables of the module's cubin to its symbols. */
void ptx_cubin_index(struct ptx_module *module);
void ptx_cubin_describe(struct ptx_kernel *kernel);

#endif
