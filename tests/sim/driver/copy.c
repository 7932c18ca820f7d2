/* Copies, with the waits of "API synchronization behavior" in NVIDIA's manual and no others. */
#include "capture.h"
#include "context.h"
#include "memory.h"
#include "stream.h"

enum manner { BLOCKING, ASYNC };

#define HOST CU_MEMORYTYPE_HOST
#define DEVICE CU_MEMORYTYPE_DEVICE
#define UNIFIED CU_MEMORYTYPE_UNIFIED

static size_t total_bytes(const struct copy_op *copy) {
    return copy->width * copy->height * copy->depth;
}

static size_t span(const struct side *side, const struct copy_op *copy) {
    return (copy->depth - 1) * side->slice + (copy->height - 1) * side->pitch + copy->width;
}

static bool is_valid(const struct side *side, const struct copy_op *copy) {
    return side->kind == SIDE_PAGEABLE || memory_is_mapped(side->address, span(side, copy));
}

static CUresult classify(struct side *side, CUmemorytype type, const struct copy_op *copy) {
    REQUIRE(type == HOST || type == DEVICE || type == UNIFIED, INVALID_VALUE);
    REQUIRE(copy->height * copy->depth == 1 || side->pitch >= copy->width, INVALID_VALUE);
    const struct region *region = memory_find(side->address);
    if (region) {
        side->kind = region_is_host(region) ? SIDE_PINNED : SIDE_DEVICE;
        REQUIRE(type != HOST || side->kind == SIDE_PINNED || region->kind == REGION_MANAGED,
                INVALID_VALUE);
    } else {
        side->kind = SIDE_PAGEABLE;
        REQUIRE(type != DEVICE && !memory_is_device_space(side->address), INVALID_VALUE);
    }
    REQUIRE(is_valid(side, copy), INVALID_VALUE);
    return CUDA_SUCCESS;
}

static struct side side_at(CUmemorytype type, const void *host, CUdeviceptr device, size_t pitch,
                           size_t rows, size_t column, size_t row, size_t slice) {
    uintptr_t base = type == HOST ? (uintptr_t)host : device;
    return (struct side){
        .address = base + (slice * rows + row) * pitch + column,
        .pitch = pitch,
        .slice = pitch * rows,
    };
}

CUresult copy_from_3d(struct op *op, const CUDA_MEMCPY3D *params, CUcontext context) {
    REQUIRE(params, INVALID_VALUE);
    TRY(context_check(context));
    *op = (struct op){.kind = OP_COPY, .context = context};
    op->copy = (struct copy_op){
        .to = side_at(params->dstMemoryType, params->dstHost, params->dstDevice, params->dstPitch,
                      params->dstHeight, params->dstXInBytes, params->dstY, params->dstZ),
        .from = side_at(params->srcMemoryType, params->srcHost, params->srcDevice, params->srcPitch,
                        params->srcHeight, params->srcXInBytes, params->srcY, params->srcZ),
        .width = params->WidthInBytes,
        .height = params->Height,
        .depth = params->Depth,
    };
    REQUIRE(total_bytes(&op->copy), INVALID_VALUE);
    TRY(classify(&op->copy.to, params->dstMemoryType, &op->copy));
    return classify(&op->copy.from, params->srcMemoryType, &op->copy);
}

CUresult copy_run(const struct op *op) {
    const struct copy_op *copy = &op->copy;
    const struct side *to = &copy->to, *from = &copy->from;
    REQUIRE(is_valid(to, copy) && is_valid(from, copy), ILLEGAL_ADDRESS);
    const char *source = op->data_size ? op->data : (const char *)from->address;
    counters.bytes += total_bytes(copy) * ((to->kind == SIDE_DEVICE) + (from->kind == SIDE_DEVICE));
    pthread_mutex_unlock(&driver_lock);
    for (size_t slice = 0; slice < copy->depth; slice++)
        for (size_t row = 0; row < copy->height; row++)
            memmove((char *)to->address + slice * to->slice + row * to->pitch,
                    source + slice * from->slice + row * from->pitch, copy->width);
    pthread_mutex_lock(&driver_lock);
    return CUDA_SUCCESS;
}

static CUresult submit(const CUDA_MEMCPY3D *params, CUstream stream, enum manner manner) {
    TRY(stream_open(&stream));
    if (!params->WidthInBytes || !params->Height || !params->Depth)
        return CUDA_SUCCESS;
    struct op op;
    TRY(copy_from_3d(&op, params, stream->context));
    if (manner == BLOCKING)
        TRY(capture_forbid_on(stream));
    if (stream->capture)
        return stream_submit(stream, &op);

    enum side_kind to = op.copy.to.kind, from = op.copy.from.kind;
    if (to == SIDE_DEVICE && from == SIDE_PAGEABLE) {
        /* The call returns once the source is staged, perhaps before the copy is done. */
        if (manner == BLOCKING)
            TRY(stream_synchronize(stream));
        op.data = (const void *)op.copy.from.address;
        op.data_size = span(&op.copy.from, &op.copy);
        return stream_submit(stream, &op);
    }
    TRY(stream_submit(stream, &op));
    int device_sides = (to == SIDE_DEVICE) + (from == SIDE_DEVICE);
    bool waits = manner == BLOCKING ? device_sides < 2 : to == SIDE_PAGEABLE || device_sides == 0;
    return waits ? stream_synchronize(stream) : CUDA_SUCCESS;
}

static CUresult submit_1d(CUmemorytype to_type, uintptr_t to, CUmemorytype from_type,
                          uintptr_t from, size_t size, CUstream stream, enum manner manner) {
    CUDA_MEMCPY3D params = {
        .dstMemoryType = to_type,
        .dstHost = (void *)to,
        .dstDevice = to,
        .srcMemoryType = from_type,
        .srcHost = (const void *)from,
        .srcDevice = from,
        .WidthInBytes = size,
        .Height = 1,
        .Depth = 1,
    };
    return submit(&params, stream, manner);
}

#define COPY_1D(name, async_name, to_type, to_pointer, from_type, from_pointer)                    \
    CUresult name(to_pointer to, from_pointer from, size_t size) {                                 \
        ENTER(NEEDS_CONTEXT);                                                                      \
        return submit_1d(to_type, (uintptr_t)to, from_type, (uintptr_t)from, size, 0, BLOCKING);   \
    }                                                                                              \
    CUresult async_name(to_pointer to, from_pointer from, size_t size, CUstream stream) {          \
        ENTER(NEEDS_CONTEXT);                                                                      \
        return submit_1d(to_type, (uintptr_t)to, from_type, (uintptr_t)from, size, stream, ASYNC); \
    }

COPY_1D(cuMemcpy, cuMemcpyAsync, UNIFIED, CUdeviceptr, UNIFIED, CUdeviceptr)
COPY_1D(cuMemcpyHtoD, cuMemcpyHtoDAsync, DEVICE, CUdeviceptr, HOST, const void *)
COPY_1D(cuMemcpyDtoH, cuMemcpyDtoHAsync, HOST, void *, DEVICE, CUdeviceptr)
COPY_1D(cuMemcpyDtoD, cuMemcpyDtoDAsync, DEVICE, CUdeviceptr, DEVICE, CUdeviceptr)

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext to_context, CUdeviceptr from,
                           CUcontext from_context, size_t size, CUstream stream) {
    ENTER(NEEDS_CONTEXT);
    TRY(context_check(to_context));
    TRY(context_check(from_context));
    return submit_1d(DEVICE, to, DEVICE, from, size, stream, ASYNC);
}

/* The host does not wait, but the copy is ordered with the legacy streams of both contexts. */
CUresult cuMemcpyPeer(CUdeviceptr to, CUcontext to_context, CUdeviceptr from,
                      CUcontext from_context, size_t size) {
    ENTER(NEEDS_CONTEXT);
    TRY(context_check(to_context));
    TRY(context_check(from_context));
    CUstream stream = NULL, sides[] = {to_context->legacy_stream, from_context->legacy_stream};
    TRY(stream_open(&stream));
    for (size_t side = 0; side < COUNT_OF(sides); side++) {
        queue_join_implicitly(sides[side]);
        queue_add_wait(stream, queue_end(sides[side]));
    }
    TRY(submit_1d(DEVICE, to, DEVICE, from, size, stream, BLOCKING));
    for (size_t side = 0; side < COUNT_OF(sides); side++)
        queue_add_wait(sides[side], queue_end(stream));
    return CUDA_SUCCESS;
}

static CUresult submit_2d(const CUDA_MEMCPY2D *flat, CUstream stream, enum manner manner) {
    REQUIRE(flat, INVALID_VALUE);
#define SAME(field) .field = flat->field
    CUDA_MEMCPY3D params = {
        SAME(srcMemoryType), SAME(srcHost),  SAME(srcDevice),     SAME(srcPitch),
        SAME(srcXInBytes),   SAME(srcY),     SAME(dstMemoryType), SAME(dstHost),
        SAME(dstDevice),     SAME(dstPitch), SAME(dstXInBytes),   SAME(dstY),
        SAME(WidthInBytes),  SAME(Height),   .Depth = 1,
    };
    return submit(&params, stream, manner);
}

CUresult cuMemcpy2D(const CUDA_MEMCPY2D *params) {
    ENTER(NEEDS_CONTEXT);
    return submit_2d(params, NULL, BLOCKING);
}

CUresult cuMemcpy2DUnaligned(const CUDA_MEMCPY2D *params) {
    ENTER(NEEDS_CONTEXT);
    return submit_2d(params, NULL, BLOCKING);
}

CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D *params, CUstream stream) {
    ENTER(NEEDS_CONTEXT);
    return submit_2d(params, stream, ASYNC);
}

CUresult cuMemcpy3D(const CUDA_MEMCPY3D *params) {
    ENTER(NEEDS_CONTEXT);
    REQUIRE(params, INVALID_VALUE);
    return submit(params, NULL, BLOCKING);
}

CUresult cuMemcpy3DAsync(const CUDA_MEMCPY3D *params, CUstream stream) {
    ENTER(NEEDS_CONTEXT);
    REQUIRE(params, INVALID_VALUE);
    return submit(params, stream, ASYNC);
}
