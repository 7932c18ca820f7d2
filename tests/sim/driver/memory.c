#include "memory.h"
#include "context.h"

#include <sys/mman.h>
#include <unistd.h>

/* All ones is a NaN in every float type. Poison takes real memory, which a program that fills the
 * device would exhaust, so it goes only on the start of an allocation, and only up to a budget. */
enum { POISON = 0xff, MOST_POISONED = 32 << 20, POISON_BUDGET = 512 << 20 };

static struct {
    struct region **sorted;
    size_t count;
    uintptr_t arena_start, arena_end;
    size_t used[MAX_DEVICES];
} space;

/* The index of the first region that ends after the address. */
static size_t search(uintptr_t address) {
    size_t low = 0, high = space.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (space.sorted[middle]->start + space.sorted[middle]->size <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct region *memory_find(uintptr_t address) {
    size_t index = search(address);
    return index < space.count && space.sorted[index]->start <= address ? space.sorted[index]
                                                                        : NULL;
}

bool memory_overlaps(uintptr_t start, size_t size) {
    size_t index = search(start);
    return index < space.count && space.sorted[index]->start < start + size;
}

struct region *memory_after(const struct region *region) {
    size_t index = region ? search(region->start + region->size) : 0;
    return index < space.count ? space.sorted[index] : NULL;
}

static bool has_any_access(const struct region *region) {
    static const uint8_t none[MAX_DEVICES];
    return region->kind != REGION_MAPPED || memcmp(region->access, none, sizeof none) != 0;
}

bool memory_is_mapped(uintptr_t address, size_t size) {
    const struct region *region = memory_find(address);
    while (region && has_any_access(region)) {
        uintptr_t end = region->start + region->size;
        if (size <= end - address)
            return true;
        region = region->kind == REGION_MAPPED ? memory_find(end) : NULL;
    }
    return false;
}

bool memory_is_device_space(uintptr_t address) {
    struct ptx_range range;
    return address < PAGE_BYTES || (address >= space.arena_start && address < space.arena_end) ||
           reservation_find(address, &range);
}

static bool reaches(CUcontext context, const struct region *region) {
    switch (region->kind) {
    case REGION_DEVICE:
    case REGION_IMPORTED:
        return context_reaches(context, region->context);
    case REGION_POOLED:
        return pool_reaches(region->pool, context->device);
    case REGION_MAPPED:
        return region->access[context->device];
    default:
        return true;
    }
}

bool memory_find_range(void *context, uintptr_t address, struct ptx_range *range) {
    pthread_mutex_lock(&driver_lock);
    const struct region *region = memory_find(address);
    bool found = region && reaches(context, region);
    if (found) {
        CUdevice device = ((CUcontext)context)->device;
        *range = (struct ptx_range){region->start, region->size,
                                    region->access[device] == CU_MEM_ACCESS_FLAGS_PROT_READ};
    }
    pthread_mutex_unlock(&driver_lock);
    return found;
}

struct region *memory_add(enum region_kind kind, uintptr_t start, size_t size) {
    bool owned = kind != REGION_POOLED && kind != REGION_MAPPED && kind != REGION_VARIABLE;
    CUcontext context = context_current();
    struct region *region = allocate(sizeof *region);
    *region = (struct region){
        .start = start,
        .size = size,
        .kind = kind,
        .id = unique_id(),
        .context = owned ? context : NULL,
        .device = context ? context->device : 0,
        .file = -1,
    };
    size_t index = search(start);
    space.sorted = resize(space.sorted, round_up(space.count + 1, 256) * sizeof(struct region *));
    memmove(space.sorted + index + 1, space.sorted + index,
            (space.count++ - index) * sizeof(struct region *));
    space.sorted[index] = region;
    return region;
}

static void *map_fresh(uintptr_t address, size_t size, int protection) {
    return mmap((void *)address, size, protection,
                MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (address ? MAP_FIXED : 0), -1, 0);
}

/* Takes what it can get: Valgrind and the sanitizers leave less room than a GPU has. */
static void reserve_arena(void) {
    size_t size = settings.memory_bytes * (size_t)settings.devices + ((size_t)16 << 30);
    void *start;
    while ((start = map_fresh(0, size, PROT_READ | PROT_WRITE)) == MAP_FAILED)
        if ((size /= 2) < LARGE_PAGE_BYTES)
            stop("cannot reserve address space");
    madvise(start, size, MADV_DONTDUMP);
    space.arena_start = (uintptr_t)start;
    space.arena_end = space.arena_start + size;
}

/* Neighbours lie a page apart, so that running off the end of one is a fault. */
static uintptr_t find_gap(size_t size) {
    if (!space.arena_start)
        reserve_arena();
    size_t alignment = size >= LARGE_PAGE_BYTES / 2 ? LARGE_PAGE_BYTES : PAGE_BYTES;
    uintptr_t start = round_up(space.arena_start, LARGE_PAGE_BYTES);
    for (size_t index = search(start);
         index < space.count && space.sorted[index]->start < start + size + PAGE_BYTES; index++)
        start = round_up(space.sorted[index]->start + space.sorted[index]->size + PAGE_BYTES,
                         alignment);
    return start + size <= space.arena_end ? start : 0;
}

static bool takes_device_memory(enum region_kind kind) {
    return kind == REGION_DEVICE || kind == REGION_POOLED;
}

CUresult memory_allocate(enum region_kind kind, CUdevice device, size_t size,
                         struct region **region) {
    uintptr_t start = size < SIZE_MAX / 2 ? find_gap(size) : 0;
    REQUIRE(start, OUT_OF_MEMORY);
    if (takes_device_memory(kind))
        TRY(memory_charge(device, size));
    if (kind != REGION_IMPORTED)
        memory_poison((void *)start, size);
    *region = memory_add(kind, start, size);
    (*region)->device = device;
    return CUDA_SUCCESS;
}

void memory_remove(struct region *region) {
    size_t index = search(region->start);
    memmove(space.sorted + index, space.sorted + index + 1,
            (--space.count - index) * sizeof(struct region *));
    if (takes_device_memory(region->kind))
        memory_refund(region->device, region->size);
    if (region->file >= 0) {
        close(region->file);
        map_fresh(region->start, region->size, PROT_READ | PROT_WRITE);
    } else if (region->kind < REGION_REGISTERED) {
        madvise((void *)region->start, region->size, MADV_DONTNEED);
    }
    free(region);
}

void memory_release(CUcontext context) {
    for (size_t index = space.count; index-- > 0;)
        if (space.sorted[index]->context == context)
            memory_remove(space.sorted[index]);
}

CUresult memory_charge(CUdevice device, size_t size) {
    REQUIRE(size <= memory_available(device), OUT_OF_MEMORY);
    space.used[device] += round_up(size, 512);
    return CUDA_SUCCESS;
}

void memory_refund(CUdevice device, size_t size) {
    space.used[device] -= round_up(size, 512);
}

size_t memory_available(CUdevice device) {
    return settings.memory_bytes - space.used[device];
}

void memory_poison(void *start, size_t size) {
    size_t used = 0;
    for (int device = 0; device < settings.devices; device++)
        used += space.used[device];
    if (settings.execute && (size <= PAGE_BYTES || used <= size + POISON_BUDGET))
        memset(start, POISON, size < MOST_POISONED ? size : MOST_POISONED);
}
