/* Turns the catalogue's candidates into code. A probe is a plain kernel that applies any one of a
 * formula's candidates, through the same device function that a fused kernel will call. */
#ifndef TGSHIM_POINTWISE_PROBE_H
#define TGSHIM_POINTWISE_PROBE_H

#include "pointwise/certify/device.h"
#include "pointwise/certify/entries.h"

/* The caller frees these two. NULL when out of memory. */

/* A module with a probe for each formula. */
char *probes_source(Certificate *const *certificates, uint32_t count);

/* The certified candidates of an order's ingredients, and then its own source. */
char *fused_source(const Order *order);

/* The probe at this place in device->probes, for kernel_free(). NULL on failure. */
Kernel *probe_kernel(const Device *device, uint32_t probe);

/* Adds to the trial's rival a launch that does an item, contiguous but for its single inputs. */
void probe_launch(Trial *trial, Kernel *probe, const Item *item, uint32_t candidate);

#endif
