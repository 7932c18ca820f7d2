/* Device, managed, pinned and registered memory, and what can be asked about a pointer. */
#include "capture.h"
#include "context.h"
#include "memory.h"
#include "stream.h"

static CUresult create(enum region_kind kind, CUdeviceptr *address, size_t size, unsigned flags) {
    REQUIRE(address && size, INVALID_VALUE);
    TRY(capture_forbid_unsafe_call());
    struct region *region;
    TRY(memory_allocate(kind, context_current()->device, size, &region));
    region->flags = flags;
    *address = region->start;
    return CUDA_SUCCESS;
}

/* A free waits for the device. `kinds` has a bit for each kind of region that it takes. */
static CUresult destroy(uintptr_t address, unsigned kinds, CUresult otherwise) {
    TRY(capture_forbid_unsafe_call());
    struct region *region = memory_find(address);
    if (!region || region->start != address || !(kinds & 1U << region->kind) ||
        region->freeing_stream)
        return otherwise;
    uint64_t id = region->id;
    if (region->kind != REGION_POOLED)
        queue_drain(region->kind == REGION_DEVICE ? region->context : NULL);
    region = memory_find(address); /* the lock was let go */
    if (!region || region->id != id)
        return otherwise;
    memory_remove(region);
    return context_current()->fault;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t size) {
    ENTER(NEEDS_CONTEXT);
    return create(REGION_DEVICE, address, size, 0);
}

CUresult cuMemAllocPitch(CUdeviceptr *address, size_t *pitch, size_t width, size_t height,
                         unsigned element_size) {
    ENTER(NEEDS_CONTEXT);
    REQUIRE(pitch && (element_size == 4 || element_size == 8 || element_size == 16), INVALID_VALUE);
    *pitch = round_up(width, 512);
    return create(REGION_DEVICE, address, *pitch * height, 0);
}

CUresult cuMemAllocManaged(CUdeviceptr *address, size_t size, unsigned flags) {
    ENTER(NEEDS_CONTEXT);
    REQUIRE(flags == CU_MEM_ATTACH_GLOBAL || flags == CU_MEM_ATTACH_HOST, INVALID_VALUE);
    return create(REGION_MANAGED, address, size, 0);
}

CUresult cuMemFree(CUdeviceptr address) {
    ENTER(NEEDS_CONTEXT);
    unsigned kinds = 1 << REGION_DEVICE | 1 << REGION_MANAGED | 1 << REGION_POOLED;
    return address ? destroy(address, kinds, CUDA_ERROR_INVALID_VALUE) : CUDA_SUCCESS;
}

static CUresult create_pinned(void **pointer, size_t size, unsigned flags) {
    REQUIRE(pointer && flags < 2 * CU_MEMHOSTALLOC_WRITECOMBINED, INVALID_VALUE);
    CUdeviceptr address = 0;
    if (size)
        TRY(create(REGION_PINNED, &address, size, flags));
    *pointer = (void *)address;
    return CUDA_SUCCESS;
}

CUresult cuMemAllocHost(void **pointer, size_t size) {
    ENTER(NEEDS_CONTEXT);
    return create_pinned(pointer, size, 0);
}

CUresult cuMemHostAlloc(void **pointer, size_t size, unsigned flags) {
    ENTER(NEEDS_CONTEXT);
    return create_pinned(pointer, size, flags);
}

CUresult cuMemFreeHost(void *pointer) {
    ENTER(NEEDS_CONTEXT);
    return pointer ? destroy((uintptr_t)pointer, 1 << REGION_PINNED, CUDA_ERROR_INVALID_VALUE)
                   : CUDA_SUCCESS;
}

CUresult cuMemHostRegister(void *pointer, size_t size, unsigned flags) {
    ENTER(NEEDS_CONTEXT);
    uintptr_t start = (uintptr_t)pointer;
    REQUIRE(size && !memory_is_device_space(start), INVALID_VALUE);
    REQUIRE(!memory_overlaps(start, size), HOST_MEMORY_ALREADY_REGISTERED);
    TRY(capture_forbid_unsafe_call());
    memory_add(REGION_REGISTERED, start, size)->flags = flags;
    return CUDA_SUCCESS;
}

CUresult cuMemHostUnregister(void *pointer) {
    ENTER(NEEDS_CONTEXT);
    return destroy((uintptr_t)pointer, 1 << REGION_REGISTERED,
                   CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr *address, void *pointer, unsigned flags) {
    ENTER(NEEDS_CONTEXT);
    const struct region *region = memory_find((uintptr_t)pointer);
    REQUIRE(address && flags == 0 && region && region_is_host(region), INVALID_VALUE);
    *address = (uintptr_t)pointer;
    return CUDA_SUCCESS;
}

CUresult cuMemHostGetFlags(unsigned *flags, void *pointer) {
    ENTER(NEEDS_CONTEXT);
    const struct region *region = memory_find((uintptr_t)pointer);
    REQUIRE(flags && region && region_is_host(region), INVALID_VALUE);
    *flags = region->flags | CU_MEMHOSTALLOC_DEVICEMAP;
    return CUDA_SUCCESS;
}

CUresult cuMemGetInfo(size_t *available, size_t *total) {
    ENTER(NEEDS_CONTEXT);
    if (available)
        *available = memory_available(context_current()->device);
    if (total)
        *total = settings.memory_bytes;
    return CUDA_SUCCESS;
}

CUresult cuMemGetAddressRange(CUdeviceptr *start, size_t *size, CUdeviceptr address) {
    ENTER(NEEDS_CONTEXT);
    const struct region *region = memory_find(address);
    REQUIRE(region, NOT_FOUND);
    if (start)
        *start = region->start;
    if (size)
        *size = region->size;
    return CUDA_SUCCESS;
}

/* Managed memory never moves here, so hints about it are only checked. */
static CUresult check_managed(CUdeviceptr address, size_t size) {
    REQUIRE(memory_is_mapped(address, size) && memory_find(address)->kind == REGION_MANAGED,
            INVALID_VALUE);
    return CUDA_SUCCESS;
}

CUresult cuMemAdvise(CUdeviceptr address, size_t size, CUmem_advise advice, CUmemLocation place) {
    ENTER(NEEDS_CONTEXT);
    (void)advice, (void)place;
    return check_managed(address, size);
}

CUresult cuMemPrefetchAsync(CUdeviceptr address, size_t size, CUmemLocation place, unsigned flags,
                            CUstream stream) {
    ENTER(NEEDS_CONTEXT);
    (void)place;
    REQUIRE(flags == 0, INVALID_VALUE);
    TRY(stream_open(&stream));
    return check_managed(address, size);
}

CUresult cuStreamAttachMemAsync(CUstream stream, CUdeviceptr address, size_t size, unsigned flags) {
    ENTER(NEEDS_CONTEXT);
    REQUIRE(flags <= CU_MEM_ATTACH_SINGLE, INVALID_VALUE);
    TRY(stream_open(&stream));
    return check_managed(address, size);
}

/* A pointer that the driver does not know has the attributes of a region of zeros. */
static CUresult describe(void *answer, CUpointer_attribute attribute, const struct region *region,
                         uintptr_t address) {
    bool known = region->id, host = region_is_host(region);
    struct ptx_range range = {region->start, region->size, false};
    if (region->kind == REGION_MAPPED)
        reservation_find(address, &range);
    REQUIRE(answer, INVALID_VALUE);
#define ANSWER(name, type, value)        \
    case CU_POINTER_ATTRIBUTE_##name:    \
        *(type *)answer = (type)(value); \
        return CUDA_SUCCESS
    switch (attribute) {
        ANSWER(CONTEXT, CUcontext, region->context);
        ANSWER(MEMORY_TYPE, unsigned,
               !known ? 0
               : host ? CU_MEMORYTYPE_HOST
                      : CU_MEMORYTYPE_DEVICE);
        ANSWER(DEVICE_POINTER, CUdeviceptr, known ? address : 0);
        ANSWER(HOST_POINTER, uintptr_t, host || region->kind == REGION_MANAGED ? address : 0);
        ANSWER(BUFFER_ID, uint64_t, region->id);
        ANSWER(IS_MANAGED, unsigned, region->kind == REGION_MANAGED);
        ANSWER(DEVICE_ORDINAL, int, known ? region->device : CU_DEVICE_INVALID);
        ANSWER(IS_LEGACY_CUDA_IPC_CAPABLE, unsigned, known && region->kind == REGION_DEVICE);
        ANSWER(RANGE_START_ADDR, CUdeviceptr, range.start);
        ANSWER(RANGE_SIZE, size_t, range.size);
        ANSWER(MAPPED, unsigned, known);
        ANSWER(MEMPOOL_HANDLE, CUmemoryPool, region->pool);
        ANSWER(MAPPING_BASE_ADDR, CUdeviceptr, region->start);
        ANSWER(MAPPING_SIZE, size_t, region->size);
        ANSWER(MEMORY_BLOCK_ID, uint64_t,
               region->physical ? (uintptr_t)region->physical : region->id);
    default:
        stop("the simulated driver lacks pointer attribute %d", attribute);
    }
}

CUresult cuPointerGetAttribute(void *answer, CUpointer_attribute attribute, CUdeviceptr address) {
    ENTER(NEEDS_INIT);
    const struct region *region = memory_find(address);
    REQUIRE(region, INVALID_VALUE);
    REQUIRE(attribute != CU_POINTER_ATTRIBUTE_HOST_POINTER || region_is_host(region) ||
                region->kind == REGION_MANAGED,
            INVALID_VALUE);
    return describe(answer, attribute, region, address);
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes, void **answers,
                                CUdeviceptr address) {
    ENTER(NEEDS_INIT);
    REQUIRE(attributes && answers, INVALID_VALUE);
    static const struct region unknown;
    const struct region *region = memory_find(address);
    for (unsigned index = 0; index < count; index++)
        TRY(describe(answers[index], attributes[index], region ? region : &unknown, address));
    return CUDA_SUCCESS;
}
