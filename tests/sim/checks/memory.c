#include "checks.h"

enum { MEGABYTE = 1 << 20, GRANULE = 2 * MEGABYTE };

static int read_word(CUdeviceptr address) {
    int word;
    OK(cuMemcpyDtoH(&word, address, sizeof word));
    return word;
}

CHECK(fresh_memory_is_poisoned_even_at_a_reused_address) {
    CUdeviceptr again;
    OK(cuMemsetD32(device, 0, WORDS));
    OK(cuMemFree(device));
    OK(cuMemAlloc(&again, WORDS * sizeof(int)));
    assert_int_equal(again, device);
    assert_int_equal(read_word(again), -1);
}

CHECK(copies_and_memsets_stay_in_bounds) {
    int words[WORDS + 1];
    FAILS(cuMemcpyDtoH(words, device, sizeof words), INVALID_VALUE);
    FAILS(cuMemcpyDtoD(device, ADDRESS(words), 4), INVALID_VALUE);
    FAILS(cuMemsetD32(device + 4, 0, WORDS), INVALID_VALUE);
    FAILS(cuMemsetD32(device + 2, 0, 1), INVALID_VALUE);
    FAILS(cuMemFree(device + 4), INVALID_VALUE);
    FAILS(cuMemFree(ADDRESS(pinned)), INVALID_VALUE);
}

CHECK(two_dimensions_leave_the_gaps_alone) {
    OK(cuMemsetD2D16(device, 16, 0x0102, 4, 2));
    OK(cuMemcpy2D(&(CUDA_MEMCPY2D){.srcMemoryType = CU_MEMORYTYPE_DEVICE,
                                   .srcDevice = device,
                                   .srcPitch = 16,
                                   .srcXInBytes = 4,
                                   .dstMemoryType = CU_MEMORYTYPE_HOST,
                                   .dstHost = (void *)pinned,
                                   .dstPitch = 12,
                                   .WidthInBytes = 8,
                                   .Height = 2}));
    const int expected[] = {0x01020102, -1, 0, 0x01020102, -1, 0};
    assert_memory_equal((void *)pinned, expected, sizeof expected);
}

CHECK(memory_runs_out_and_comes_back) {
    CUdeviceptr first, second;
    OK(cuMemAlloc(&first, (size_t)40 * MEGABYTE));
    FAILS(cuMemAlloc(&second, (size_t)40 * MEGABYTE), OUT_OF_MEMORY);
    OK(cuMemFree(first));
    OK(cuMemAlloc(&second, (size_t)40 * MEGABYTE));
}

CHECK(pointers_know_their_kind) {
    int pageable;
    unsigned type;
    OK(cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, device + 8));
    assert_int_equal(type, CU_MEMORYTYPE_DEVICE);
    FAILS(cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, ADDRESS(&pageable)),
          INVALID_VALUE);
    OK(cuMemHostRegister(&pageable, sizeof pageable, 0));
    OK(cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, ADDRESS(&pageable)));
    assert_int_equal(type, CU_MEMORYTYPE_HOST);
}

CHECK(a_stream_ordered_free_takes_effect_in_order) {
    CUdeviceptr first, second;
    OK(cuMemAllocAsync(&first, 4, NULL));
    OK(cuMemsetD32Async(first, 6, 1, NULL));
    OK(cuMemFreeAsync(first, NULL));
    OK(cuMemAllocAsync(&second, 4, NULL));
    assert_int_equal(second, first);
    assert_int_equal(read_word(second), 6);
    OK(cuMemFreeAsync(second, NULL));
    OK(add(NULL, second, 1));
    FAILS(cuCtxSynchronize(), ILLEGAL_ADDRESS);
}

CHECK(one_allocation_can_be_mapped_twice) {
    CUmemLocation place = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = place};
    CUmemAccessDesc access = {place, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemGenericAllocationHandle handle;
    CUdeviceptr start;
    size_t both = (size_t)2 * GRANULE;
    OK(cuMemCreate(&handle, GRANULE, &properties, 0));
    OK(cuMemAddressReserve(&start, both, 0, 0, 0));
    OK(cuMemMap(start, GRANULE, 0, handle, 0));
    OK(cuMemMap(start + GRANULE, GRANULE, 0, handle, 0));
    OK(cuMemRelease(handle));
    FAILS(cuMemsetD32(start, 0, 1), INVALID_VALUE);
    OK(cuMemSetAccess(start, both, &access, 1));
    OK(cuMemsetD32(start + GRANULE - 4, 10, 2));
    OK(add(NULL, start, 1));
    assert_int_equal(read_word(start + GRANULE), 11);
    FAILS(cuMemAddressFree(start, both), INVALID_VALUE);
    OK(cuMemUnmap(start, both));
    OK(cuMemAddressFree(start, both));
}

CHECK(a_kernel_needs_peer_access_and_a_copy_does_not) {
    CUcontext peer;
    CUdeviceptr far;
    OK(cuCtxCreate(&peer, NULL, 0, 1));
    OK(cuMemAlloc(&far, 4));
    OK(cuCtxPopCurrent(NULL));
    OK(cuMemsetD32(device, 20, 1));
    OK(cuMemcpyPeer(far, peer, device, context, 4));
    OK(cuCtxEnablePeerAccess(peer, 0));
    OK(add(NULL, far, 1));
    assert_int_equal(read_word(far), 21);
    OK(cuCtxDisablePeerAccess(peer));
    OK(add(NULL, far, 1));
    FAILS(cuCtxSynchronize(), ILLEGAL_ADDRESS);
    OK(cuCtxDestroy(peer));
}

int check_memory(void) {
    const struct CMUnitTest memory[] = {
        IN_CONTEXT(fresh_memory_is_poisoned_even_at_a_reused_address),
        IN_CONTEXT(copies_and_memsets_stay_in_bounds),
        IN_CONTEXT(two_dimensions_leave_the_gaps_alone),
        IN_CONTEXT(memory_runs_out_and_comes_back),
        IN_CONTEXT(pointers_know_their_kind),
        IN_CONTEXT(a_stream_ordered_free_takes_effect_in_order),
        IN_CONTEXT(one_allocation_can_be_mapped_twice),
        IN_CONTEXT(a_kernel_needs_peer_access_and_a_copy_does_not),
    };
    return cmocka_run_group_tests(memory, NULL, NULL);
}
