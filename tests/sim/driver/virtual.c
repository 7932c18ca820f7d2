/* Virtual memory management. Physical memory is a file, so it can be mapped more than once. */
#include "context.h"
#include "memory.h"
#include "queue.h"

#include <sys/mman.h>
#include <unistd.h>

struct physical {
    int file;
    size_t size;
    CUmemAllocationProp properties;
    int handles, mappings;
};

struct reservation {
    uintptr_t start;
    size_t size;
};

static struct handles physicals = {.object_size = sizeof(struct physical)};
static struct handles reservations = {.object_size = sizeof(struct reservation)};

static struct reservation *reservation_at(uintptr_t address) {
    EACH_HANDLE(struct reservation *, reservation, &reservations) {
        if (address - reservation->start < reservation->size)
            return reservation;
    }
    return NULL;
}

bool reservation_find(uintptr_t address, struct ptx_range *range) {
    const struct reservation *reservation = reservation_at(address);
    if (reservation)
        *range = (struct ptx_range){reservation->start, reservation->size, false};
    return reservation;
}

static char *map_nothing(uintptr_t address, size_t size) {
    return mmap((void *)address, size, PROT_READ | PROT_WRITE,
                MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (address ? MAP_FIXED : 0), -1, 0);
}

static bool is_granular(size_t value) {
    return value && value % LARGE_PAGE_BYTES == 0;
}

CUresult cuMemAddressReserve(CUdeviceptr *address, size_t size, size_t alignment, CUdeviceptr hint,
                             unsigned long long flags) {
    ENTER(NEEDS_INIT);
    (void)hint;
    REQUIRE(address && is_granular(size) && !(alignment & (alignment - 1)) && !flags,
            INVALID_VALUE);
    if (alignment < LARGE_PAGE_BYTES)
        alignment = LARGE_PAGE_BYTES;
    char *mapped = map_nothing(0, size + alignment);
    REQUIRE(mapped != MAP_FAILED, OUT_OF_MEMORY);
    size_t lead = round_up((uintptr_t)mapped, alignment) - (uintptr_t)mapped;
    if (lead)
        munmap(mapped, lead);
    munmap(mapped + lead + size, alignment - lead);
    *address = (uintptr_t)mapped + lead;
    *(struct reservation *)handle_new(&reservations) = (struct reservation){*address, size};
    return CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t size) {
    ENTER(NEEDS_INIT);
    struct reservation *reservation = reservation_at(address);
    REQUIRE(reservation && reservation->start == address && reservation->size == size &&
                !memory_overlaps(address, size),
            INVALID_VALUE);
    munmap((void *)address, size);
    handle_free(&reservations, reservation);
    return CUDA_SUCCESS;
}

static CUresult check_properties(const CUmemAllocationProp *properties) {
    REQUIRE(properties && properties->type == CU_MEM_ALLOCATION_TYPE_PINNED, INVALID_VALUE);
    REQUIRE(properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE &&
                properties->requestedHandleTypes <= CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
            NOT_SUPPORTED);
    return device_check(properties->location.id);
}

CUresult cuMemGetAllocationGranularity(size_t *granularity, const CUmemAllocationProp *properties,
                                       CUmemAllocationGranularity_flags option) {
    ENTER(NEEDS_INIT);
    REQUIRE(granularity && option <= CU_MEM_ALLOC_GRANULARITY_RECOMMENDED, INVALID_VALUE);
    *granularity = LARGE_PAGE_BYTES;
    return check_properties(properties);
}

static CUmemGenericAllocationHandle physical_new(int file, const CUmemAllocationProp *properties) {
    struct physical *physical = handle_new(&physicals);
    *physical = (struct physical){file, shared_file_size(file), *properties, .handles = 1};
    return (uintptr_t)physical;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size,
                     const CUmemAllocationProp *properties, unsigned long long flags) {
    ENTER(NEEDS_INIT);
    REQUIRE(handle && is_granular(size) && !flags, INVALID_VALUE);
    TRY(check_properties(properties));
    TRY(memory_charge(properties->location.id, size));
    int file = shared_file_new(size);
    void *view = shared_file_map(file, NULL, size);
    memory_poison(view, size);
    munmap(view, size);
    *handle = physical_new(file, properties);
    return CUDA_SUCCESS;
}

static CUresult find_physical(CUmemGenericAllocationHandle handle, struct physical **physical) {
    *physical = (struct physical *)handle;
    REQUIRE(handle_valid(&physicals, *physical) && (*physical)->handles, INVALID_VALUE);
    return CUDA_SUCCESS;
}

static void free_if_unused(struct physical *physical) {
    if (physical->handles || physical->mappings)
        return;
    close(physical->file);
    memory_refund(physical->properties.location.id, physical->size);
    handle_free(&physicals, physical);
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
    ENTER(NEEDS_INIT);
    struct physical *physical;
    TRY(find_physical(handle, &physical));
    physical->handles--;
    free_if_unused(physical);
    return CUDA_SUCCESS;
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle *handle, void *address) {
    ENTER(NEEDS_INIT);
    const struct region *region = memory_find((uintptr_t)address);
    REQUIRE(handle && region && region->physical, INVALID_VALUE);
    region->physical->handles++;
    *handle = (uintptr_t)region->physical;
    return CUDA_SUCCESS;
}

CUresult cuMemGetAllocationPropertiesFromHandle(CUmemAllocationProp *properties,
                                                CUmemGenericAllocationHandle handle) {
    ENTER(NEEDS_INIT);
    struct physical *physical;
    TRY(find_physical(handle, &physical));
    REQUIRE(properties, INVALID_VALUE);
    *properties = physical->properties;
    return CUDA_SUCCESS;
}

CUresult cuMemExportToShareableHandle(void *file, CUmemGenericAllocationHandle handle,
                                      CUmemAllocationHandleType type, unsigned long long flags) {
    ENTER(NEEDS_INIT);
    struct physical *physical;
    TRY(find_physical(handle, &physical));
    REQUIRE(file && !flags && type & physical->properties.requestedHandleTypes, INVALID_VALUE);
    *(int *)file = dup(physical->file);
    return CUDA_SUCCESS;
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle *handle, void *file,
                                        CUmemAllocationHandleType type) {
    ENTER(NEEDS_INIT);
    REQUIRE(type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, NOT_SUPPORTED);
    size_t size = shared_file_size((int)(intptr_t)file);
    REQUIRE(handle && is_granular(size), INVALID_VALUE);
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                      .requestedHandleTypes = type,
                                      .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
    TRY(memory_charge(0, size));
    *handle = physical_new(dup((int)(intptr_t)file), &properties);
    return CUDA_SUCCESS;
}

CUresult cuMemMap(CUdeviceptr address, size_t size, size_t offset,
                  CUmemGenericAllocationHandle handle, unsigned long long flags) {
    ENTER(NEEDS_INIT);
    struct physical *physical;
    TRY(find_physical(handle, &physical));
    const struct reservation *reservation = reservation_at(address);
    REQUIRE(reservation && is_granular(address) && is_granular(size) && !flags, INVALID_VALUE);
    REQUIRE(size <= reservation->start + reservation->size - address && size <= physical->size &&
                !memory_overlaps(address, size),
            INVALID_VALUE);
    REQUIRE(offset == 0, NOT_SUPPORTED);
    shared_file_map(physical->file, (void *)address, size);
    struct region *region = memory_add(REGION_MAPPED, address, size);
    region->device = physical->properties.location.id;
    region->physical = physical;
    physical->mappings++;
    return CUDA_SUCCESS;
}

static CUresult check_whole_mappings(uintptr_t address, size_t size) {
    REQUIRE(size, INVALID_VALUE);
    for (uintptr_t end = address + size; address < end;) {
        const struct region *region = memory_find(address);
        REQUIRE(region && region->physical && region->start == address &&
                    region->size <= end - address,
                INVALID_VALUE);
        address += region->size;
    }
    return CUDA_SUCCESS;
}

/* It does not wait: work that is still queued for this memory faults. */
CUresult cuMemUnmap(CUdeviceptr address, size_t size) {
    ENTER(NEEDS_INIT);
    TRY(check_whole_mappings(address, size));
    map_nothing(address, size);
    for (uintptr_t next = address; next < address + size;) {
        struct region *region = memory_find(next);
        next += region->size;
        region->physical->mappings--;
        free_if_unused(region->physical);
        memory_remove(region);
    }
    return CUDA_SUCCESS;
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t size, const CUmemAccessDesc *access,
                        size_t count) {
    ENTER(NEEDS_INIT);
    REQUIRE(access && count, INVALID_VALUE);
    TRY(check_whole_mappings(address, size));
    for (size_t index = 0; index < count; index++) {
        TRY(device_check(access[index].location.id));
        for (struct region *region = memory_find(address); region && region->start < address + size;
             region = memory_after(region))
            region->access[access[index].location.id] = (uint8_t)access[index].flags;
    }
    return CUDA_SUCCESS;
}

CUresult cuMemGetAccess(unsigned long long *flags, const CUmemLocation *location,
                        CUdeviceptr address) {
    ENTER(NEEDS_INIT);
    const struct region *region = memory_find(address);
    REQUIRE(flags && location && region && region->physical, INVALID_VALUE);
    TRY(device_check(location->id));
    *flags = region->access[location->id];
    return CUDA_SUCCESS;
}
