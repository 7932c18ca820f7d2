/* The first pass: decodes a run's ops into steps and nodes, and refuses those that no group may
 * hold. A tensor that a foreach op split between launches becomes one item again. */
#ifndef TGSHIM_POINTWISE_GATHER_H
#define TGSHIM_POINTWISE_GATHER_H

#include "pointwise/ir.h"

/* False when out of memory. */
bool gather_run(Ir *ir, const Run *run);

#endif
