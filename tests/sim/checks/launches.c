#include "checks.h"

#include <dlfcn.h>

static CUresult launch_shaped(CUfunction kernel, unsigned blocks, unsigned threads, unsigned shared,
                              CUlaunchAttribute attribute) {
    int value = 1;
    void *arguments[] = {&pinned, &value};
    CUlaunchConfig config = {blocks, 1, 1, threads, 1, 1, shared, NULL, &attribute, 1};
    return cuLaunchKernelEx(&config, kernel, arguments, NULL);
}

static const CUlaunchAttribute plain = {.id = CU_LAUNCH_ATTRIBUTE_IGNORE};

CHECK(bad_shapes_are_refused_and_do_not_stick) {
    CUlaunchAttribute cluster = {CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                                 .value.clusterDim = {2, 1, 1}};
    CUlaunchAttribute cooperative = {CU_LAUNCH_ATTRIBUTE_COOPERATIVE, .value.cooperative = 1};
    FAILS(launch_shaped(function("add"), 0, 1, 0, plain), INVALID_VALUE);
    FAILS(launch_shaped(function("add"), 1, 1025, 0, plain), INVALID_VALUE);
    FAILS(launch_shaped(function("add"), 3, 1, 0, cluster), INVALID_CLUSTER_SIZE);
    FAILS(launch_shaped(function("add"), 265, 1024, 0, cooperative), COOPERATIVE_LAUNCH_TOO_LARGE);
    OK(launch_shaped(function("add"), 4, 8, 0, cluster));
    OK(cuCtxSynchronize());
    assert_int_equal(*pinned, 32);
}

CHECK(large_shared_memory_is_opt_in) {
    CUfunction kernel = function("add");
    CUfunction_attribute limit = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
    FAILS(launch_shaped(kernel, 1, 1, 60000, plain), INVALID_VALUE);
    FAILS(cuFuncSetAttribute(kernel, limit, 300000), INVALID_VALUE);
    OK(cuFuncSetAttribute(kernel, limit, 60000));
    OK(launch_shaped(kernel, 1, 1, 60000, plain));
}

CHECK(kernels_and_functions_are_different_handles) {
    CUlibrary library;
    CUkernel kernel;
    size_t offset, size;
    OK(cuLibraryLoadData(&library, kernels_ptx, NULL, NULL, 0, NULL, NULL, 0));
    OK(cuLibraryGetKernel(&kernel, library, "add"));
    FAILS(cuFuncGetParamInfo((CUfunction)kernel, 0, &offset, &size), INVALID_HANDLE);
    FAILS(cuKernelGetParamInfo((CUkernel)function("add"), 0, &offset, &size), INVALID_HANDLE);
    OK(cuKernelGetParamInfo(kernel, 1, &offset, &size));
    assert_true(offset == 8 && size == 4);
    FAILS(cuKernelGetParamInfo(kernel, 2, &offset, &size), INVALID_VALUE);
    OK(launch_shaped((CUfunction)kernel, 1, 1, 0, plain));
    OK(cuLibraryUnload(library));
    assert_int_equal(*pinned, 1);
    FAILS(launch_shaped((CUfunction)kernel, 1, 1, 0, plain), INVALID_HANDLE);
}

CHECK(handles_are_reused_after_an_unload) {
    CUfunction old = function("add");
    OK(cuModuleUnload(module));
    FAILS(launch_shaped(old, 1, 1, 0, plain), INVALID_HANDLE);
    OK(cuModuleLoadData(&module, kernels_ptx));
    assert_ptr_equal(function("copy"), old);
}

CHECK(a_function_belongs_to_its_context) {
    CUfunction kernel = function("add");
    CUcontext other;
    OK(cuCtxCreate(&other, NULL, 0, 0));
    FAILS(launch_shaped(kernel, 1, 1, 0, plain), INVALID_HANDLE);
    OK(cuCtxDestroy(other));
    OK(cuCtxPopCurrent(NULL));
    FAILS(launch_shaped(kernel, 1, 1, 0, plain), INVALID_CONTEXT);
}

CHECK(large_arguments_are_copied_at_the_launch) {
    static struct {
        volatile int *to;
        int words[8000];
    } arguments;
    arguments.to = pinned;
    arguments.words[7999] = 42;
    size_t size = sizeof arguments;
    void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &arguments, CU_LAUNCH_PARAM_BUFFER_SIZE, &size,
                     CU_LAUNCH_PARAM_END};
    OK(cuLaunchKernel(function("last_of"), 1, 1, 1, 1, 1, 1, 0, NULL, NULL, extra));
    arguments.words[7999] = 0;
    OK(cuCtxSynchronize());
    assert_int_equal(*pinned, 42);
}

CHECK(a_fault_sticks_and_ends_later_work) {
    OK(add(NULL, device + WORDS * sizeof(int), 1));
    OK(add(NULL, ADDRESS(pinned), 1));
    FAILS(cuCtxSynchronize(), ILLEGAL_ADDRESS);
    FAILS(cuMemAlloc(&device, 4), ILLEGAL_ADDRESS);
    assert_int_equal(*pinned, 0);
}

int check_launches(void) {
    const struct CMUnitTest launches[] = {
        IN_CONTEXT(bad_shapes_are_refused_and_do_not_stick),
        IN_CONTEXT(large_shared_memory_is_opt_in),
        IN_CONTEXT(kernels_and_functions_are_different_handles),
        IN_CONTEXT(handles_are_reused_after_an_unload),
        IN_CONTEXT(a_function_belongs_to_its_context),
        IN_CONTEXT(large_arguments_are_copied_at_the_launch),
        IN_CONTEXT(a_fault_sticks_and_ends_later_work),
    };
    return cmocka_run_group_tests(launches, NULL, NULL);
}

static void assert_resolves(const char *name, int version, cuuint64_t flags, const char *symbol) {
    void *address;
    OK(cuGetProcAddress(name, &address, version, flags, NULL));
    assert_non_null(address);
    assert_ptr_equal(address, dlsym(RTLD_DEFAULT, symbol));
}

CHECK(versions_and_flavours_pick_the_symbol) {
    cuuint64_t per_thread = CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;
    assert_resolves("cuCtxSynchronize", 12090, 0, "cuCtxSynchronize");
    assert_resolves("cuCtxSynchronize", 13000, per_thread, "cuCtxSynchronize_v2");
    assert_resolves("cuMemcpyHtoD", 13000, 0, "cuMemcpyHtoD_v2");
    assert_resolves("cuMemcpyHtoD", 13000, per_thread, "cuMemcpyHtoD_v2_ptds");
    assert_resolves("cuGetProcAddress", 11030, 0, "cuGetProcAddress");
}

CHECK(a_failed_lookup_says_why) {
    void *address;
    CUdriverProcAddressQueryResult status;
    OK(cuGetProcAddress("cuLaunchKernelEx", &address, 11000, 0, &status));
    assert_true(!address && status == CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT);
    OK(cuGetProcAddress("", &address, 13000, 0, &status));
    assert_true(!address && status == CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND);
    FAILS(cuGetProcAddress("cuInit", &address, 14000, 0, &status), INVALID_VALUE);
    FAILS(cuGetExportTable((const void **)&address, &(CUuuid){{0}}), NOT_SUPPORTED);
}

int check_lookup(void) {
    const struct CMUnitTest lookup[] = {
        cmocka_unit_test(versions_and_flavours_pick_the_symbol),
        cmocka_unit_test(a_failed_lookup_says_why),
    };
    return cmocka_run_group_tests(lookup, NULL, NULL);
}
