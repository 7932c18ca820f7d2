/* The function through which PyTorch's allocator reports, as a stand-in libc10.so exports it. */
#ifndef TEST_C10_H
#define TEST_C10_H

#include <stddef.h>
#include <stdint.h>

#define C10_REPORT "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"

enum { C10_CPU = 0, C10_CUDA = 1 };

/* `bytes` is negative for a free. */
void c10_report(void *block, int64_t bytes, size_t allocated, size_t reserved,
                uint16_t device) __asm__(C10_REPORT);

/* The sum of the `bytes` that reached the library. */
int64_t c10_balance(void);

#endif
