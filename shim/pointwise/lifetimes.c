/* The hook runs under the mutex of PyTorch's allocator, on any thread, in forked children and in
 * programs that never use CUDA. So it only appends and forwards, and depends on no set-up. */
#include "pointwise/lifetimes.h"

#include "driver/real.h"

#include <dlfcn.h>
#include <errno.h>

/* c10::reportMemoryUsageToProfiler(void *, int64_t, size_t, size_t, c10::Device) */
#define REPORT_SYMBOL "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"

typedef struct {
    int8_t type, index;
} TorchDevice;

enum { TORCH_DEVICE_CUDA = 1 };

typedef void ReportFunction(void *block, int64_t bytes, size_t allocated, size_t reserved,
                            TorchDevice device);

EXPORT ReportFunction torch_report_hook __asm__(REPORT_SYMBOL);

_Atomic uint64_t lifetimes_head;
ReportSlot lifetimes_ring[LIFETIMES_RING];

static ReportFunction *_Atomic torch_report;

void lifetimes_append(BlockReport report) {
    uint64_t place = atomic_fetch_add_explicit(&lifetimes_head, 1, memory_order_acq_rel);
    ReportSlot *slot = &lifetimes_ring[place % LIFETIMES_RING];
    atomic_store_explicit(&slot->stamp, 0, memory_order_relaxed);
    atomic_store_explicit(&slot->address, report.address, memory_order_release);
    atomic_store_explicit(&slot->bytes, report.bytes, memory_order_release);
    atomic_store_explicit(&slot->stamp, place + 1, memory_order_release);
}

/* The definition that a loaded library, with its dependencies, has of its own. */
static ReportFunction *definition_in(const char *name) {
    void *library = dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
    ReportFunction *found = library ? (ReportFunction *)real_dlsym(library, REPORT_SYMBOL) : NULL;
    return found == torch_report_hook ? NULL : found;
}

static void report_nowhere(void *block, int64_t bytes, size_t allocated, size_t reserved,
                           TorchDevice device) {
    (void)block, (void)bytes, (void)allocated, (void)reserved, (void)device;
}

/* RTLD_NEXT finds another interposer, or a libc10 that the program links. Python loads libc10
 * privately, where only its name finds it, or the caller's if it was renamed. */
static SLOW_PATH ReportFunction *find_torch_report(const void *caller) {
    int saved_errno = errno;
    Dl_info library;
    ReportFunction *found = (ReportFunction *)real_dlsym(RTLD_NEXT, REPORT_SYMBOL);
    if (!found)
        found = definition_in("libc10.so");
    if (!found && dladdr(caller, &library))
        found = definition_in(library.dli_fname);
    if (!found)
        found = report_nowhere;
    dlerror();
    atomic_store_explicit(&torch_report, found, memory_order_release);
    errno = saved_errno;
    return found;
}

void torch_report_hook(void *block, int64_t bytes, size_t allocated, size_t reserved,
                       TorchDevice device) {
    if (device.type == TORCH_DEVICE_CUDA)
        lifetimes_append((BlockReport){(uintptr_t)block, bytes});
    ReportFunction *forward = atomic_load_explicit(&torch_report, memory_order_acquire);
    if (UNLIKELY(!forward))
        forward = find_torch_report(__builtin_return_address(0));
    forward(block, bytes, allocated, reserved, device);
}
