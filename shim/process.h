/* Living in another's process: threads, fork and exit. */
#ifndef TGSHIM_PROCESS_H
#define TGSHIM_PROCESS_H

#include "base.h"

#include <pthread.h>
#include <stdatomic.h>

/* True in a child forked after CUDA started. There every hook only forwards. */
extern bool process_forked;

/* Starts a named thread with all signals blocked, so the program's handlers never run on it. */
bool process_start_thread(pthread_t *thread, const char *name, void *(*body)(void *));

#endif
