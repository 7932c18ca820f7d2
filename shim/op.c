#include "op.h"

#include "driver/real.h"

#include <stdlib.h>
#include <string.h>

_Static_assert(sizeof(Token) == 32 && offsetof(Token, attributes) == 24 && OP_KERNEL == 0,
               "tokens are made and compared as four words");

const char *token_name(const Token *token) {
    if (token->kernel)
        return token->kernel->name;
    return token->kind == OP_COPY ? "copy" : "memset";
}

unsigned op_attributes(const Op *op, CUlaunchAttribute list[OP_MAX_ATTRIBUTES]) {
    const Attributes *given = &op->token.attributes;
    unsigned count = 0;
    if (given->present & ATTRIBUTE_CLUSTER)
        list[count++] = (CUlaunchAttribute){
            .id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
            .value.clusterDim = {given->cluster[0], given->cluster[1], given->cluster[2]}};
    if (given->present & ATTRIBUTE_CLUSTER_POLICY)
        list[count++] =
            (CUlaunchAttribute){.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE,
                                .value.clusterSchedulingPolicyPreference = given->cluster_policy};
    if (given->present & ATTRIBUTE_SYNC_DOMAIN)
        list[count++] = (CUlaunchAttribute){.id = CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN,
                                            .value.memSyncDomain = given->sync_domain};
    if (given->present & ATTRIBUTE_PRIORITY)
        list[count++] = (CUlaunchAttribute){.id = CU_LAUNCH_ATTRIBUTE_PRIORITY,
                                            .value.priority = given->priority};
    return count;
}

void op_parameters(const Op *op, void *pointers[KERNEL_MAX_PARAMETERS]) {
    const Kernel *kernel = op->token.kernel;
    for (uint32_t index = 0; index < kernel->parameter_count; index++)
        pointers[index] = op->arguments + kernel->parameters[index].offset;
}

static CUresult launch_kernel(const Op *op, CUstream stream) {
    const Token *token = &op->token;
    void *parameters[KERNEL_MAX_PARAMETERS];
    op_parameters(op, parameters);
    if (!token->attributes.present)
        return real.cuLaunchKernel(token->kernel->handle, op->grid[0], op->grid[1], op->grid[2],
                                   token->block[0], token->block[1], token->block[2],
                                   token->shared_bytes, stream, parameters, NULL);

    CUlaunchAttribute attributes[OP_MAX_ATTRIBUTES];
    CUlaunchConfig config = {op->grid[0],         op->grid[1],
                             op->grid[2],         token->block[0],
                             token->block[1],     token->block[2],
                             token->shared_bytes, stream,
                             attributes,          op_attributes(op, attributes)};
    return real.cuLaunchKernelEx(&config, token->kernel->handle, parameters, NULL);
}

static CUresult launch_memset(const Op *op, CUstream stream) {
    const MemsetArguments *set = (const void *)op->arguments;
    if (op->token.settings == 1)
        return real.cuMemsetD8Async(set->destination, (uint8_t)set->value, set->count, stream);
    if (op->token.settings == 2)
        return real.cuMemsetD16Async(set->destination, (uint16_t)set->value, set->count, stream);
    return real.cuMemsetD32Async(set->destination, (uint32_t)set->value, set->count, stream);
}

CUresult op_launch(const Op *op, CUstream stream) {
    if (op->token.kind == OP_KERNEL)
        return launch_kernel(op, stream);
    if (op->token.kind == OP_MEMSET)
        return launch_memset(op, stream);
    const CopyArguments *copy = (const void *)op->arguments;
    return real.cuMemcpyDtoDAsync(copy->destination, copy->source, copy->bytes, stream);
}

bool op_clone(Op *copy, const Op *op) {
    *copy = *op;
    copy->arguments = malloc(MAX(op->size, 1));
    if (copy->arguments)
        memcpy(copy->arguments, op->arguments, op->size);
    return copy->arguments != NULL;
}

void op_release(Op *clone) {
    free(clone->arguments);
    clone->arguments = NULL;
}
