/* Every kind of memory, copied, shared and freed while ops are held. */
#include "case.h"

#include <unistd.h>

static float pageable[COUNT];
static float *host;
static CUdeviceptr managed;

static void pageable_download(void) {
    CHECK(cuMemcpyDtoH(pageable, data, BYTES));
    print_host(pageable);
}

static void pageable_upload(void) {
    fill_floats(pageable, COUNT, 5);
    CHECK(cuMemcpyHtoDAsync(data, pageable, BYTES / 2, stream));
    memset(pageable, 0, BYTES);
}

static void pageable_untyped_upload(void) {
    fill_floats(pageable, COUNT, 6);
    CHECK(cuMemcpyAsync(data, (CUdeviceptr)pageable, BYTES / 2, stream));
    memset(pageable, 0, BYTES);
}

static void pageable_untyped_download(void) {
    CHECK(cuMemcpyAsync((CUdeviceptr)pageable, data, BYTES, stream));
    print_host(pageable);
}

CASE(pageable_copies) {
    start();
    interrupt_with_cut(pageable_download);
    interrupt_with_cut(pageable_upload);
    interrupt_with_cut(pageable_untyped_upload);
    interrupt_with_cut(pageable_untyped_download);
}

static void through_host(void) {
    CHECK(cuMemcpyDtoHAsync(host, data, BYTES, stream));
    EXPECT_NONE_HELD();
    advance(2);
    CHECK(cuMemcpyHtoDAsync(data + 4, host, BYTES / 2, stream));
}

static void through_host_untyped(void) {
    CHECK(cuMemcpyAsync((CUdeviceptr)host, data, BYTES, stream));
    EXPECT_NONE_HELD();
    advance(2);
    CHECK(cuMemcpyAsync(data + 4, (CUdeviceptr)host, BYTES / 2, stream));
}

CASE(pinned_copies) {
    start();
    host = new_pinned(BYTES);
    interrupt_with_cut(through_host);
    interrupt_with_cut(through_host_untyped);
}

CASE(registered_memory) {
    start();
    host = aligned_alloc(4096, 4096);
    CHECK(cuMemHostRegister(host, 4096, CU_MEMHOSTREGISTER_DEVICEMAP));
    interrupt_with_cut(through_host);
    CHECK(cuMemHostGetDevicePointer(&data, host, 0));
    hold();
    CHECK(cuMemHostUnregister(host));
    EXPECT_NONE_HELD();
    CHECK(cuCtxSynchronize());
    print_host(host);
    free(host);
}

/* A memset of pinned memory blocks the caller. */
static void blocking_on_host_memory(void) {
    CHECK(cuMemsetD32((CUdeviceptr)host, 0x3f800000, 8));
    print_host(host);
}

CASE(blocking_memset_of_pinned_memory) {
    start();
    host = new_pinned(BYTES);
    data = (CUdeviceptr)host;
    interrupt_with_cut(blocking_on_host_memory);
}

static void copy_to_managed(void) {
    CHECK(cuMemcpyDtoDAsync(managed, data, BYTES, stream));
    EXPECT_NONE_HELD();
    CHECK(cuStreamSynchronize(stream));
    print_host((void *)managed);
}

CASE(managed_memory) {
    start();
    CHECK(cuMemAllocManaged(&managed, BYTES, CU_MEM_ATTACH_GLOBAL));
    interrupt(copy_to_managed);
    data = managed;
    hold();
    step_tail();
    print_host((void *)managed);
}

static void copy_without_a_stream(void) {
    CHECK(cuMemcpyDtoD(spare, data, BYTES));
    CHECK(cuMemsetD16(data, 0x3c00, 10));
}

CASE(copies_without_a_stream) {
    start();
    interrupt(copy_without_a_stream);
}

static void copy_rows(void) {
    CUDA_MEMCPY2D copy = {.srcMemoryType = CU_MEMORYTYPE_DEVICE,
                          .srcDevice = data,
                          .srcPitch = 64,
                          .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                          .dstDevice = spare,
                          .dstPitch = 32,
                          .WidthInBytes = 24,
                          .Height = 5};
    CHECK(cuMemcpy2DAsync(&copy, stream));
}

static void set_rows(void) {
    CHECK(cuMemsetD2D32Async(data, 64, 0x40000000, 3, 5, stream));
}

CASE(pitched_copies_and_memsets) {
    start();
    interrupt(copy_rows);
    interrupt(set_rows);
}

static void copy_nothing(void) {
    CHECK(cuMemcpyDtoDAsync(spare, data, 0, stream));
    CHECK(cuMemsetD8Async(data, 1, 0, stream));
}

CASE(empty_copies_and_memsets) {
    start();
    interrupt(copy_nothing);
}

static void write_variable(void) {
    static unsigned value;
    CUdeviceptr variable = 0;
    CHECK(cuModuleGetGlobal(&variable, NULL, device.module, "module_salt"));
    CHECK(cuMemsetD32Async(variable, ++value, 1, stream));
}

CASE(module_variable) {
    start();
    device.mix = find_kernel(device.module, "mix_variable");
    interrupt(write_variable);
}

/* The held ops use the very block that is freed. */
CASE(freed_and_reallocated) {
    start();
    for (unsigned pass = 0; pass < 3; pass++) {
        hold();
        CHECK(cuMemFree(data));
        data = new_floats(COUNT << pass, pass);
        steps(2);
        print_device(data);
    }
}

CASE(pinned_memory_freed) {
    start();
    data = (CUdeviceptr)new_pinned(BYTES);
    hold();
    CHECK(cuMemFreeHost((void *)data));
    data = spare;
    steps(2);
    print_device(data);
}

/* A graph's copy node refers to its allocations, and the same addresses may come back. */
CASE(copy_between_reallocated_blocks) {
    start();
    for (unsigned pass = 0; pass < 16; pass++) {
        if (pass % 4 == 3) {
            CHECK(cuMemFree(spare));
            spare = new_floats(COUNT, pass);
        }
        advance(2);
        if (pass == 15)
            EXPECT_HELD();
        CHECK(cuMemcpyDtoDAsync(spare, data, BYTES / 2, stream));
        advance(2);
        print_device(spare);
    }
}

static void use_a_temporary(void) {
    CUdeviceptr temporary = 0;
    CHECK(cuMemAllocAsync(&temporary, BYTES, stream));
    CHECK(cuMemcpyDtoDAsync(temporary, data, BYTES, stream));
    advance(1);
    launch_mix(device.other_mix, stream, (Mix){data, temporary, COUNT, .salt = 0});
    CHECK(cuMemFreeAsync(temporary, stream));
}

CASE(stream_ordered_allocation) {
    start();
    stream = new_stream(CU_STREAM_NON_BLOCKING);
    interrupt_with_cut(use_a_temporary);
    CHECK(cuMemAllocAsync(&data, BYTES, stream));
    CHECK(cuMemsetD32Async(data, 0, COUNT, stream));
    hold();
    CHECK(cuMemFreeAsync(data, stream));
    EXPECT_NONE_HELD();
    CHECK(cuCtxSynchronize());
}

CASE(unmapped_and_mapped_again) {
    start();
    CUmemGenericAllocationHandle physical = new_physical();
    data = map_physical(physical);
    CHECK(cuMemcpyDtoD(data, spare, BYTES));
    hold();
    step_tail();
    CHECK(cuMemUnmap(data, physical_bytes()));
    data = map_physical(physical);
    hold();
    print_device(data);
}

/* The other process: reads the first one's memory, and writes it. */
static void be_the_peer(const char *text) {
    CUipcMemHandle handle;
    for (size_t at = 0; at < sizeof handle; at++) {
        char digits[] = {text[2 * at], text[2 * at + 1], 0};
        handle.reserved[at] = (char)strtol(digits, NULL, 16);
    }
    start();
    CHECK(cuIpcOpenMemHandle(&data, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
    hold();
    CHECK(cuCtxSynchronize());
    CHECK(cuIpcCloseMemHandle(data));
}

CASE(memory_shared_with_another_process) {
    if (case_arguments[0]) {
        be_the_peer(case_arguments[0]);
        return;
    }
    start();
    hold();
    CUipcMemHandle handle;
    char text[2 * sizeof handle + 1];
    CHECK(cuIpcGetMemHandle(&handle, data));
    for (size_t at = 0; at < sizeof handle; at++)
        sprintf(text + 2 * at, "%02x", (unsigned char)handle.reserved[at]);
    step_tail();
    int child = fork();
    if (child == 0)
        become_case("memory_shared_with_another_process", text);
    EXPECT(wait_for(child) == 0);
    steps(2);
    print_device(data);
}
