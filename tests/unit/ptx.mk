# The tests of the simulator's engine, which run it without the driver.
PTX_TESTS := $(addprefix $(BUILD)/tests/unit/test_ptx_,instructions kernels images)
PTX_TEST_KERNELS := $(BUILD)/ptx/tests/unit/ptx_kernels

$(PTX_TESTS): $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard tests/sim/ptx/*.c))
$(PTX_TESTS): LDLIBS += -llz4 -lzstd
$(BUILD)/obj/tests/unit/test_ptx_kernels.o: $(PTX_TEST_KERNELS).ptx.inc
$(BUILD)/obj/tests/unit/test_ptx_images.o: $(PTX_TEST_KERNELS).cubin
