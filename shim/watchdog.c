#include "watchdog.h"

#include "lock.h"
#include "options.h"
#include "process.h"
#include "report/events.h"

/* Waking the thread is a system call, so it stays up through the waits of an ordinary step. */
#define PARK_AFTER (100 * MILLISECOND)
#define RECORD_INTERVAL (500 * MILLISECOND)

_Atomic uint32_t watchdog_parked;

static struct {
    bool (*tick)(void);
    pthread_t thread;
    bool running;
    _Atomic uint32_t finished;
} watchdog;

static void park(void) {
    /* The flag goes up before a last look, so a hook either is seen or sees the flag. */
    watchdog_parked = true;
    if (watchdog.tick())
        watchdog_parked = false;
    while (watchdog_parked && !watchdog.finished)
        futex_wait(&watchdog_parked, true, report_tick() ? RECORD_INTERVAL : FOREVER);
}

static void *watch(void *unused) {
    uint64_t interval = options.hold_us * MICROSECOND;
    uint64_t last_tick = now_ns();
    uint64_t last_busy = last_tick;
    while (!watchdog.finished) {
        uint64_t now = now_ns();
        if (now - last_tick < interval) {
            futex_wait(&watchdog.finished, false, MIN(last_tick + interval - now, RECORD_INTERVAL));
        } else if (watchdog.tick()) {
            last_busy = last_tick = now_ns();
        } else {
            if (now - last_busy > PARK_AFTER)
                park();
            last_tick = now_ns();
        }
        if (!watchdog.finished)
            report_tick();
    }
    return unused;
}

bool watchdog_start(bool (*tick)(void)) {
    watchdog.tick = tick;
    watchdog.running = process_start_thread(&watchdog.thread, "tgshim-watchdog", watch);
    return watchdog.running;
}

void watchdog_unpark(void) {
    watchdog_parked = false;
    futex_wake(&watchdog_parked);
}

/* The thread may be stuck behind the driver, and exit must not be. */
void watchdog_finish(void) {
    if (!watchdog.running)
        return;
    watchdog.finished = true;
    futex_wake(&watchdog.finished);
    watchdog_unpark();
    struct timespec deadline = deadline_after(2);
    pthread_timedjoin_np(watchdog.thread, NULL, &deadline);
}
