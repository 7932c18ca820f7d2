/* Stream-ordered allocation. A free takes effect when its stream gets to it, but that stream may
 * have the same address back at once. What a capture allocates lives for good. */
#include "context.h"
#include "memory.h"
#include "stream.h"

enum { POOL_ATTRIBUTES = CU_MEMPOOL_ATTR_USED_MEM_HIGH + 1 };

struct CUmemPoolHandle_st {
    CUdevice device;
    bool reaches[MAX_DEVICES];
    uint64_t attributes[POOL_ATTRIBUTES];
};

static struct handles pools = {.object_size = sizeof(struct CUmemPoolHandle_st)};
static CUmemoryPool default_pools[MAX_DEVICES];

static CUmemoryPool pool_new(CUdevice device) {
    CUmemoryPool pool = handle_new(&pools);
    pool->device = device;
    pool->reaches[device] = true;
    return pool;
}

static CUmemoryPool default_pool(CUdevice device) {
    if (!default_pools[device])
        default_pools[device] = pool_new(device);
    return default_pools[device];
}

bool pool_reaches(CUmemoryPool pool, CUdevice device) {
    return !handle_valid(&pools, pool) || pool->reaches[device]; /* memory may outlive its pool */
}

/* Nothing is cached here, so what is reserved is what is used. */
static void update_usage(CUmemoryPool pool) {
    uint64_t used = 0;
    for (const struct region *region = NULL; (region = memory_after(region));)
        used += region->pool == pool && !region->freeing_stream ? region->size : 0;
    uint64_t *attributes = pool->attributes;
    attributes[CU_MEMPOOL_ATTR_USED_MEM_CURRENT] = used;
    attributes[CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT] = used;
    if (used > attributes[CU_MEMPOOL_ATTR_USED_MEM_HIGH])
        attributes[CU_MEMPOOL_ATTR_USED_MEM_HIGH] = used;
    if (used > attributes[CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH])
        attributes[CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH] = used;
}

static struct region *take_back(CUmemoryPool pool, CUstream stream, size_t size) {
    for (struct region *region = NULL; (region = memory_after(region));) {
        if (region->pool == pool && region->freeing_stream == stream->id && region->size == size) {
            region->freeing_stream = 0;
            region->id = unique_id(); /* which cancels the queued free */
            return region;
        }
    }
    return NULL;
}

static CUresult allocate_from(CUmemoryPool pool, CUstream stream, CUdeviceptr *address,
                              size_t size) {
    REQUIRE(address && handle_valid(&pools, pool), INVALID_VALUE);
    *address = 0;
    if (!size)
        return CUDA_SUCCESS;
    struct region *region = stream->capture ? NULL : take_back(pool, stream, size);
    if (!region)
        TRY(memory_allocate(REGION_POOLED, pool->device, size, &region));
    region->pool = pool;
    update_usage(pool);
    *address = region->start;
    return CUDA_SUCCESS;
}

CUresult cuMemAllocAsync(CUdeviceptr *address, size_t size, CUstream stream) {
    ENTER(NEEDS_INIT);
    TRY(stream_open(&stream));
    return allocate_from(default_pool(stream->context->device), stream, address, size);
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr *address, size_t size, CUmemoryPool pool,
                                 CUstream stream) {
    ENTER(NEEDS_INIT);
    TRY(stream_open(&stream));
    return allocate_from(pool, stream, address, size);
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
    ENTER(NEEDS_INIT);
    TRY(stream_open(&stream));
    if (!address)
        return CUDA_SUCCESS;
    struct region *region = memory_find(address);
    REQUIRE(region && region->start == address && !region->freeing_stream &&
                (region->kind == REGION_POOLED || region->kind == REGION_DEVICE),
            INVALID_VALUE);
    if (stream->capture)
        return CUDA_SUCCESS;
    region->freeing_stream = stream->id;
    return stream_submit(stream, &(struct op){.kind = OP_FREE, .free = {address, region->id}});
}

void memory_complete_free(uintptr_t address, uint64_t id) {
    struct region *region = memory_find(address);
    if (region && region->id == id)
        memory_remove(region);
}

CUresult cuDeviceGetDefaultMemPool(CUmemoryPool *pool, CUdevice device) {
    ENTER(NEEDS_INIT);
    REQUIRE(pool, INVALID_VALUE);
    TRY(device_check(device));
    *pool = default_pool(device);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetMemPool(CUmemoryPool *pool, CUdevice device) {
    return cuDeviceGetDefaultMemPool(pool, device);
}

CUresult cuMemPoolCreate(CUmemoryPool *pool, const CUmemPoolProps *properties) {
    ENTER(NEEDS_INIT);
    REQUIRE(pool && properties, INVALID_VALUE);
    REQUIRE(properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE, NOT_SUPPORTED);
    TRY(device_check(properties->location.id));
    *pool = pool_new(properties->location.id);
    return CUDA_SUCCESS;
}

CUresult cuMemPoolDestroy(CUmemoryPool pool) {
    ENTER(NEEDS_INIT);
    REQUIRE(handle_valid(&pools, pool) && pool != default_pools[pool->device], INVALID_VALUE);
    handle_free(&pools, pool);
    return CUDA_SUCCESS;
}

CUresult cuMemPoolTrimTo(CUmemoryPool pool, size_t keep) {
    ENTER(NEEDS_INIT);
    (void)keep;
    REQUIRE(handle_valid(&pools, pool), INVALID_VALUE);
    return CUDA_SUCCESS;
}

CUresult cuMemPoolSetAccess(CUmemoryPool pool, const CUmemAccessDesc *access, size_t count) {
    ENTER(NEEDS_INIT);
    REQUIRE(handle_valid(&pools, pool) && access, INVALID_VALUE);
    for (size_t index = 0; index < count; index++) {
        TRY(device_check(access[index].location.id));
        pool->reaches[access[index].location.id] = access[index].flags;
    }
    return CUDA_SUCCESS;
}

static CUresult find_attribute(CUmemoryPool pool, CUmemPool_attribute attribute, const void *value,
                               size_t *size) {
    REQUIRE(handle_valid(&pools, pool) && value && (int)attribute < POOL_ATTRIBUTES, INVALID_VALUE);
    *size = attribute < CU_MEMPOOL_ATTR_RELEASE_THRESHOLD ? sizeof(int) : sizeof(uint64_t);
    update_usage(pool);
    return CUDA_SUCCESS;
}

CUresult cuMemPoolGetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void *value) {
    ENTER(NEEDS_INIT);
    size_t size;
    TRY(find_attribute(pool, attribute, value, &size));
    memcpy(value, &pool->attributes[attribute], size);
    return CUDA_SUCCESS;
}

CUresult cuMemPoolSetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void *value) {
    ENTER(NEEDS_INIT);
    size_t size;
    TRY(find_attribute(pool, attribute, value, &size));
    memcpy(&pool->attributes[attribute], value, size);
    return CUDA_SUCCESS;
}
