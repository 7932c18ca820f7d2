/* Stream memory operations: writing a word, and waiting for one. */
#include "memory.h"
#include "stream.h"

#include <unistd.h>

enum { POLL_US = 200, CONDITION_MASK = 3 };

static bool is_satisfied(const struct value_op *wait) {
    bool wide = wait->size == sizeof(uint64_t);
    uint64_t found = wide ? __atomic_load_n((uint64_t *)wait->address, __ATOMIC_ACQUIRE)
                          : __atomic_load_n((uint32_t *)wait->address, __ATOMIC_ACQUIRE);
    switch (wait->flags & CONDITION_MASK) {
    case CU_STREAM_WAIT_VALUE_EQ:
        return found == wait->value;
    case CU_STREAM_WAIT_VALUE_AND:
        return found & wait->value;
    case CU_STREAM_WAIT_VALUE_NOR:
        return ~(found | wait->value) & (wide ? UINT64_MAX : UINT32_MAX);
    default: /* at least, cyclically */
        return wide ? (int64_t)(found - wait->value) >= 0 : (int32_t)(found - wait->value) >= 0;
    }
}

CUresult value_run(const struct op *op) {
    const struct value_op *value = &op->value;
    pthread_mutex_unlock(&driver_lock);
    if (op->kind == OP_WAIT_VALUE)
        while (!is_satisfied(value))
            usleep(POLL_US);
    else if (value->size == sizeof(uint64_t))
        __atomic_store_n((uint64_t *)value->address, value->value, __ATOMIC_RELEASE);
    else
        __atomic_store_n((uint32_t *)value->address, (uint32_t)value->value, __ATOMIC_RELEASE);
    pthread_mutex_lock(&driver_lock);
    return CUDA_SUCCESS;
}

static CUresult submit(CUstream stream, enum op_kind kind, struct value_op value) {
    TRY(stream_open(&stream));
    REQUIRE(value.address % value.size == 0 && memory_is_mapped(value.address, value.size),
            INVALID_VALUE);
    return stream_submit(stream, &(struct op){.kind = kind, .value = value});
}

#define VALUE_CALL(name, type, kind)                                                         \
    CUresult name(CUstream stream, CUdeviceptr address, type value, unsigned flags) {        \
        ENTER(NEEDS_INIT);                                                                   \
        return submit(stream, kind, (struct value_op){address, value, sizeof value, flags}); \
    }

VALUE_CALL(cuStreamWaitValue32, cuuint32_t, OP_WAIT_VALUE)
VALUE_CALL(cuStreamWaitValue64, cuuint64_t, OP_WAIT_VALUE)
VALUE_CALL(cuStreamWriteValue32, cuuint32_t, OP_WRITE_VALUE)
VALUE_CALL(cuStreamWriteValue64, cuuint64_t, OP_WRITE_VALUE)

CUresult cuStreamBatchMemOp(CUstream stream, unsigned count, CUstreamBatchMemOpParams *batch,
                            unsigned flags) {
    ENTER(NEEDS_INIT);
    REQUIRE(batch && count < 256 && flags == 0, INVALID_VALUE);
    for (unsigned index = 0; index < count; index++) {
        CUstreamBatchMemOpType type = batch[index].operation;
        bool wide =
            type == CU_STREAM_MEM_OP_WAIT_VALUE_64 || type == CU_STREAM_MEM_OP_WRITE_VALUE_64;
        bool waits =
            type == CU_STREAM_MEM_OP_WAIT_VALUE_32 || type == CU_STREAM_MEM_OP_WAIT_VALUE_64;
        if (!wide && !waits && type != CU_STREAM_MEM_OP_WRITE_VALUE_32)
            continue; /* a barrier or a flush: memory is coherent here */
        const struct CUstreamMemOpWaitValueParams_st *word = &batch[index].waitValue;
        struct value_op value = {word->address, wide ? word->value64 : word->value, wide ? 8 : 4,
                                 word->flags};
        TRY(submit(stream, waits ? OP_WAIT_VALUE : OP_WRITE_VALUE, value));
    }
    return CUDA_SUCCESS;
}
