/* The worker's job: takes an order through the disk cache, NVRTC and certification to a verdict. */
#ifndef TGSHIM_POINTWISE_BUILD_H
#define TGSHIM_POINTWISE_BUILD_H

#include "pointwise/certify/entries.h"

/* Settles the kernel, or the formulas that it waits for. It starts inside the gate, steps out for
 * files and NVRTC, and gives up if it is interrupted there: then the kernel may be gone. */
void build_step(FusedKernel *kernel);

#endif
