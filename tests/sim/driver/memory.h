/* The address space: which ranges the devices know, and who may touch them.
 *
 * Device addresses are host addresses. Allocations come first-fit from one arena, so a program gets
 * the same layout on every run and a freed address is soon reused. */
#ifndef TGSIM_MEMORY_H
#define TGSIM_MEMORY_H

#include "../ptx/ptx.h"
#include "base.h"

enum { PAGE_BYTES = 4096, LARGE_PAGE_BYTES = 2 << 20 };

enum region_kind {
    REGION_DEVICE,
    REGION_POOLED,
    REGION_MANAGED,
    REGION_PINNED,
    REGION_IMPORTED,   /* from another process */
    REGION_REGISTERED, /* this and those below lie outside the arena */
    REGION_VARIABLE,
    REGION_MAPPED,
};

struct region {
    uintptr_t start;
    size_t size;
    enum region_kind kind;
    uint64_t id;
    CUcontext context; /* none for pooled and mapped memory */
    CUdevice device;
    unsigned flags;
    int file; /* behind it, once it is shared with another process; else -1 */

    CUmemoryPool pool;
    uint64_t freeing_stream; /* the id of the stream in which its free is queued */

    struct physical *physical;
    uint8_t access[MAX_DEVICES]; /* CUmemAccess_flags, for mapped memory */
};

struct region *memory_find(uintptr_t address);
bool memory_overlaps(uintptr_t start, size_t size);
struct region *memory_after(const struct region *region); /* the first for NULL */
/* Whether the range lies in one allocation, or in adjoining mappings. */
bool memory_is_mapped(uintptr_t address, size_t size);
/* Whether an address that is in no region is nevertheless not the host's. */
bool memory_is_device_space(uintptr_t address);
/* The callback of ptx_launch, for a context. It takes the lock itself. */
bool memory_find_range(void *context, uintptr_t address, struct ptx_range *range);

static inline bool region_is_host(const struct region *region) {
    return region->kind == REGION_PINNED || region->kind == REGION_REGISTERED;
}

/* These two belong to the current context, if it has any. */
struct region *memory_add(enum region_kind kind, uintptr_t start, size_t size);
CUresult memory_allocate(enum region_kind kind, CUdevice device, size_t size,
                         struct region **region);
void memory_remove(struct region *region);
void memory_release(CUcontext context);

CUresult memory_charge(CUdevice device, size_t size);
void memory_refund(CUdevice device, size_t size);
size_t memory_available(CUdevice device);
void memory_poison(void *start, size_t size);

/* pools.c */
void memory_complete_free(uintptr_t address, uint64_t id);
bool pool_reaches(CUmemoryPool pool, CUdevice device);

/* virtual.c: the reservation around an address, if there is one. */
bool reservation_find(uintptr_t address, struct ptx_range *range);

/* shared.c: memory that two mappings, or two processes, can see. A name fits an IPC handle. */
int shared_file_new(size_t size);
void *shared_file_map(int file, void *address, size_t size);
void shared_file_name(int file, char name[CU_IPC_HANDLE_SIZE]);
CUresult shared_file_open(const char name[CU_IPC_HANDLE_SIZE], int *file);
size_t shared_file_size(int file);

#endif
