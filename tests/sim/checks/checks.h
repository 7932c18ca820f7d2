/* The simulated driver's own tests. Each starts in a new context. Work runs only when somebody
 * waits for it, except in the group that is about what happens when nobody does. */
#ifndef TGSIM_CHECKS_H
#define TGSIM_CHECKS_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include "../tgsim.h"

#include <cmocka.h>
#include <cuda.h>

#define OK(call) assert_int_equal(call, CUDA_SUCCESS)
#define FAILS(call, error) assert_int_equal(call, CUDA_ERROR_##error)
#define CHECK(name) static void name(void **state __attribute__((unused)))
#define IN_CONTEXT(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
#define ADDRESS(pointer) ((CUdeviceptr)(pointer))

enum { WORDS = 1024 };

extern const char kernels_ptx[];
extern CUcontext context;
extern CUmodule module;
extern volatile int *pinned; /* WORDS zeros */
extern CUdeviceptr device;   /* WORDS words, never written */

int set_up(void **state);
int tear_down(void **state);
CUfunction function(const char *name);
CUstream new_stream(unsigned flags);
CUresult add(CUstream stream, CUdeviceptr word, int value);
/* Launches a kernel that takes two pointers. */
CUresult launch(const char *name, CUstream stream, CUdeviceptr first, CUdeviceptr second);

int check_ordering(void);
int check_progress(void);
int check_launches(void);
int check_lookup(void);
int check_memory(void);
int check_graphs(void);

#endif
