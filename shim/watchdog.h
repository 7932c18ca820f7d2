/* The thread that sees to it that no op is held for long, and that the record gets written. */
#ifndef TGSHIM_WATCHDOG_H
#define TGSHIM_WATCHDOG_H

#include "base.h"

#include <stdatomic.h>

/* `tick` is called every TGSHIM_HOLD_US, and says whether the program has done anything since the
 * last call or still has ops held. After a while of false the thread parks. */
bool watchdog_start(bool (*tick)(void));
void watchdog_finish(void);

extern _Atomic uint32_t watchdog_parked;
void watchdog_unpark(void);

/* Call it with the lock that `tick` takes, on doing anything that `tick` may have to see. */
static inline void watchdog_wake(void) {
    if (UNLIKELY(atomic_load_explicit(&watchdog_parked, memory_order_relaxed)))
        watchdog_unpark();
}

#endif
