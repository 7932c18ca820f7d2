/* The stand-in for CUPTI: activity records of kernels, copies and memsets, and exit callbacks for
 * the driver's calls. Like the real one before CUDA 13.3, it takes one subscriber. */
#ifndef TGSIM_CUPTI_STANDIN_H
#define TGSIM_CUPTI_STANDIN_H

#include "../tgsim.h"

#include <cupti.h>

enum client { SUBSCRIBER = 1, ACTIVITIES = 2 };

/* Observes the driver for as long as either client needs it. */
CUptiResult set_attached(enum client client, bool attached);

void record_activity(const struct tgsim_activity *activity);
void record_correlation(uint32_t correlation);
void disable_activities(void);

#endif
