/* The half of fuse.h that runs without the queue's lock. All the work is the worker thread's, as
 * loading a module or freeing memory can wait for the program's kernels: in a hook that would stall
 * a step, or hang a program whose kernel waits for its host. */
#include "fuse.h"

#include "options.h"
#include "pointwise/certify/build.h"
#include "pointwise/certify/cache.h"
#include "pointwise/certify/device.h"
#include "pointwise/certify/verify.h"
#include "pointwise/certify/worker.h"
#include "pointwise/group/wiring.h"
#include "process.h"
#include "report/events.h"

#include <errno.h>

/* Among the threads that take the worker's place while it is suspended. */
static pthread_mutex_t standing_in = PTHREAD_MUTEX_INITIALIZER;

static void save_retired(char *disk_key) {
    cache_write(disk_key, &(CacheEntry){.verdict = REASON_VERIFY_MISMATCH});
    free(disk_key);
}

static WorkLeft work_step(void) {
    verify_restock();
    uint64_t oldest_check = verify_collect();
    char *retired = store_take_retired();
    if (retired) {
        worker_step_out();
        save_retired(retired);
        return WORK_MORE;
    }
    FusedKernel *kernel = store_hottest();
    if (kernel) {
        build_step(kernel);
        return WORK_MORE;
    }
    if (!oldest_check)
        return WORK_DONE;
    return worker_is_overdue(oldest_check) ? WORK_OVERDUE : WORK_WAITING;
}

static void refuse_all(Reason reason) {
    pthread_mutex_lock(&standing_in);
    for (FusedKernel *kernel; (kernel = store_hottest());)
        store_settle(kernel, reason);
    pthread_mutex_unlock(&standing_in);
    report_aside(reason, "the compiler's thread");
}

static SLOW_PATH void serve(void) {
    int saved_errno = errno;
    if (!process_forked && atomic_exchange(&service_due, false)) {
        if (!worker_wake(work_step))
            refuse_all(REASON_NO_THREAD);
        else if (options.compile == COMPILE_SYNC && !worker_await())
            service_due = true;
    }
    errno = saved_errno;
}

void fuse_service(void) {
    if (UNLIKELY(atomic_load_explicit(&service_due, memory_order_relaxed)))
        serve();
}

void fuse_suspend(void) {
    worker_suspend();
}

void fuse_resume(void) {
    worker_resume();
}

/* A mismatch in the last step is worth as much as any. */
static void collect_last_checks(void) {
    verify_collect();
    for (char *retired; (retired = store_take_retired());)
        save_retired(retired);
}

void fuse_forget(CUcontext context) {
    worker_is_out(true);
    worker_interrupt();
    pthread_mutex_lock(&standing_in);
    if (context) {
        collect_last_checks();
        verify_forget(context);
        device_forget(context);
    }
    store_forget(context);
    wirings_forget();
    pthread_mutex_unlock(&standing_in);
}

bool fuse_release_memory(void) {
    if (!worker_is_out(false))
        return false;
    pthread_mutex_lock(&standing_in);

    /* A check's memory can go only once its ops have run. Slow is better than failed. */
    for (uint64_t oldest; (oldest = verify_collect()) && !worker_is_overdue(oldest);)
        nanosleep(&(struct timespec){.tv_nsec = MILLISECOND}, NULL);
    bool released = verify_release_memory();
    released |= devices_release_memory();
    pthread_mutex_unlock(&standing_in);
    return released;
}

void fuse_finish(void) {
    if (process_forked || !worker_stop() || pthread_mutex_trylock(&standing_in) != 0)
        return;
    if (options.verify)
        collect_last_checks();
    pthread_mutex_unlock(&standing_in);
}
