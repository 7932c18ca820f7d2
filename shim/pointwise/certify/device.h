/* What the shim keeps in each of the program's contexts to certify with: a private stream that
 * synchronises with no other, and scratch memory. It belongs to the worker inside its gate, and to
 * whoever has suspended it. */
#ifndef TGSHIM_POINTWISE_DEVICE_H
#define TGSHIM_POINTWISE_DEVICE_H

#include "driver/kernels.h"

typedef struct Device {
    CUcontext context;
    int driver_version, arch;
    char identity[128]; /* the device and the driver, in words */
    CUstream stream;
    CUdeviceptr scratch;
    CUmodule probes; /* the candidates that are being certified */
    struct Device *next;
} Device;

/* Makes the context current until device_leave(). NULL if the driver will not. */
Device *device_enter(CUcontext context);
void device_leave(void);

/* Between those two: */

/* Each makes its own on first use. Zero is a failure. */
CUstream device_stream(Device *device);
CUdeviceptr device_scratch(Device *device, size_t bytes);

/* Sleeps until the private stream is idle. */
bool device_wait(Device *device);

/* Waits for the private stream, and copies from the device. */
bool device_read(Device *device, void *destination, CUdeviceptr source, size_t bytes);

/* The kernel `name` of a module, for kernel_free(). NULL on failure. */
Kernel *device_kernel(CUmodule module, const char *name);

/* At any time: */

/* Frees the scratch memory in every context, and says whether there was any. */
bool devices_release_memory(void);

/* The context is about to be destroyed, and takes our stream and memory with it. */
void device_forget(CUcontext context);

#endif
