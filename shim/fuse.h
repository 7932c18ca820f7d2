/* The fuse stage: given neighbouring pointwise ops, it returns the ops to submit in their place.
 * It launches nothing on the program's streams, and whatever it returns gives the same bits.
 *
 * Lock order: the service's lock, then the queue's, then leaves. */
#ifndef TGSHIM_FUSE_H
#define TGSHIM_FUSE_H

#include "pointwise/group/run.h"

/* What the stage remembers about one run, so that the next pass only checks guards. */
typedef struct FuseMemo FuseMemo;

/* With the queue's lock held: */

/* Whether an op with this token may be pointwise. It does not depend on arguments. */
bool fuse_candidate(const Token *token);

/* *memo starts as NULL. The run's tokens are the same on every call with one memo. False means
 * that the run goes as it came; the result's bytes and `settled` are still set.
 * With TGSHIM_MODE=observe it only reports what it would fuse. */
bool fuse_run(FuseMemo **memo, const Run *run, Fused *result);
void fuse_memo_free(FuseMemo *memo);

/* Without the queue's lock, from a hook, in the program's current context: */

/* Wakes the worker thread, which compiles, loads and certifies what has been ordered. It costs one
 * load when nothing has. It waits for the worker only with TGSHIM_COMPILE=sync. */
void fuse_service(void);

/* Between these two the worker keeps off the device. They nest, and fuse_suspend() waits only for
 * the certification under way, if that makes progress. They surround the program's own
 * stream captures, and the three calls below. Another thread may make the second call. */
void fuse_suspend(void);
void fuse_resume(void);

/* Every Kernel is about to be freed, and every memo has been. If `context` is not NULL, it is
 * about to be destroyed too, with all that the shim made in it. */
void fuse_forget(CUcontext context);

/* The program is out of device memory: gives back what it can, and says whether there was any. */
bool fuse_release_memory(void);

/* At exit: joins the compiler thread, and starts no more work. */
void fuse_finish(void);

#endif
