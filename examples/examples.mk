.PHONY: examples demo

examples: $(BUILD)/examples/heat
test-programs: examples

# The simulator's libcuda.so.1 only names the symbols; the loader picks the driver.
$(BUILD)/examples/heat: $(BUILD)/obj/examples/heat.o $(SIM_DRIVER)
	@mkdir -p $(@D)
	$(LINK) -o $@ $^

$(BUILD)/obj/examples/heat.o: $(BUILD)/ptx/examples/heat.ptx.inc

QUIET_MAKE = $(MAKE) --silent --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$$(nproc))

demo:
	@echo "Building the shim."
	+@$(QUIET_MAKE) all
	+@$(PYTHON) scripts/demo.py $(BUILD) $(TORCH_ENV) $(QUIET_MAKE)
