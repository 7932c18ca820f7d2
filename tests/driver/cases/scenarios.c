/* Programs that need a setting or a neighbour, and that the tests which supply one run by name. */
#include "case.h"
#include "tests/driver/neighbours/future.h"
#include "tests/driver/support/tensors.h"

#include <dlfcn.h>

/* A little of everything that the shim does. It asserts nothing about the shim. */
CASE(everything) {
    start();
    load_tensor_kernels();
    CUdeviceptr temporary = new_floats(COUNT, 3);
    CUevent event = new_event(CU_EVENT_DISABLE_TIMING);
    for (unsigned pass = 0; pass < 8; pass++) {
        advance(2);
        report_allocation(temporary, COUNT);
        launch_flat(stream, MUL_SCALAR, COUNT, temporary, data, 0, (float)pass);
        launch_flat(stream, ADD, COUNT, spare, temporary, data, 1);
        report_free(temporary, COUNT);
        launch_mix(pass == 6 ? device.mix : device.other_mix, stream,
                   (Mix){data, spare, COUNT, .salt = 0});
        CHECK(cuMemcpyDtoDAsync(spare + pass % 2 * 16, data, BYTES / 2, stream));
        advance(1);
        CHECK(cuMemsetD32Async(spare, pass, 4, stream));
        launch_mix(device.mix, stream, (Mix){data, spare, COUNT, .salt = 0});
        CHECK(cuEventRecord(event, stream));
        print_device(data);
    }
    advance(100);
    print_device(data);
    CHECK(cuModuleUnload(device.module));
    CHECK(cuDevicePrimaryCtxReset(0));
}

/* Every launch and synchronise goes through dlsym's answers. */
CASE(launches_through_dlsym) {
    start();
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    __typeof__(cuLaunchKernel) *launch = dlsym(driver, "cuLaunchKernel");
    __typeof__(cuMemcpyDtoH) *download = dlsym(driver, "cuMemcpyDtoH_v2");
    for (unsigned pass = 0; pass < 8; pass++) {
        Mix mix = {data, spare, COUNT, .salt = pass};
        float values[COUNT];
        advance(2);
        CHECK(launch(device.other_mix, 1, 1, 1, MIX_THREADS, 1, 1, 0, stream, mix_parameters(&mix),
                     NULL));
        advance(pass == 6 ? 1 : 3);
        CHECK(download(values, data, BYTES));
        print_host(values);
    }
}

static FutureCall *future_call;

static void call_the_future(void) {
    double sum = 0;
    CHECK(future_call(&sum, 1, 2, 3, 4, 5, 6, 0.5, 1.5, 2.5, 3.5, 4.5, 5.5, 6.5, 7.5, 8.5));
    printf("%f\n", sum);
    print_host((void *)data);
}

CASE(calls_of_a_newer_driver) {
    start();
    data = (CUdeviceptr)new_pinned(BYTES);
    future_call = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuFutureCall");
    interrupt_with_cut(call_the_future);
    const char *names[] = {"cuFutureCall", "cuLaunchKernel", "cuCtxGetFlags", "cuModuleUnload"};
    for (size_t at = 0; at < COUNT_OF(names); at++) {
        CHECK(cuGetProcAddress(names[at], (void **)&future_call, FUTURE_VERSION, 0, NULL));
        interrupt_with_cut(call_the_future);
    }

    /* Any kernel may be gone by now. */
    steps(WARM_PASSES);
    step_head();
    EXPECT_NONE_HELD();
}
