# `make bench` needs a GPU and `make bench-host` does not. Both take BENCH_ARGS; try --help.
BENCH_PROGRAMS := $(BUILD)/bench/probes $(BUILD)/bench/launch_loop
BENCH_LIBRARIES := $(BUILD)/bench/call_log.so \
	$(if $(wildcard /usr/include/valgrind/callgrind.h),$(BUILD)/bench/callgrind.so)

.PHONY: bench bench-host bench-programs

bench-programs: all $(BENCH_PROGRAMS) $(BENCH_LIBRARIES)
test-programs: bench-programs

$(BENCH_PROGRAMS): $(BUILD)/%: $(BUILD)/obj/%.o $(BUILD)/obj/bench/device.o $(SIM_DRIVER)
	@mkdir -p $(@D)
	$(LINK) -o $@ $^

$(BUILD)/obj/bench/device.o: $(BUILD)/ptx/bench/kernels.ptx.inc

$(BENCH_LIBRARIES): $(BUILD)/%.so: $(BUILD)/obj/%.o
	@mkdir -p $(@D)
	$(LINK) -shared -o $@ $^ -ldl

$(BUILD)/bench/call_log.so: $(SIM_DRIVER)

bench: bench-programs
	$(TEST_ENV) $(PYTHON) bench/gpu.py $(BENCH_ARGS)

bench-host: bench-programs sim
	$(TEST_ENV) $(TORCH_ENV)/bin/python bench/host.py $(BENCH_ARGS)
