/* Keeps NVRTC from disturbing the program in whose background it runs.
 *
 * NVRTC behaves like a compiler with a process of its own. While it compiles it takes over SIGINT,
 * SIGTERM and SIGXFSZ and lifts the stack limit, and it puts handlers back without their flags.
 * exit() destroys its static objects under a running compile, and fork() copies its locks. */
#ifndef TGSHIM_POINTWISE_NVRTC_FENCE_H
#define TGSHIM_POINTWISE_NVRTC_FENCE_H

#include <stdbool.h>

/* The worker makes every call of NVRTC, and loads it, between these two. fork() waits for it. */
void fence_enter(void);
void fence_leave(void);

/* dlopen, with an exit handler in front of the destructors that loading registers. */
void *fence_dlopen(const char *path, int flags);

/* Once NVRTC is loaded, given any address in it: its calls that would change the whole process do
 * nothing inside the fence, and the worker is stopped before any of its destructors runs. The
 * program's own use of NVRTC is as before. If this fails, nothing may be compiled. */
bool fence_raise(const void *nvrtc);

#endif
