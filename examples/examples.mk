.PHONY: examples demo

examples: $(BUILD)/examples/heat

# The simulator's libcuda.so.1 only names the symbols; the loader picks the driver.
$(BUILD)/examples/heat: $(BUILD)/obj/examples/heat.o $(BUILD)/sim/libcuda.so.1
	@mkdir -p $(@D)
	$(LINK) -o $@ $^

$(BUILD)/obj/examples/heat.o: $(BUILD)/ptx/examples/heat.ptx.inc

QUIET_MAKE = $(MAKE) --silent --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$$(nproc))

demo:
	@echo "Building the shim."
	+@$(QUIET_MAKE) all
	+@$(PYTHON) scripts/demo.py $(BUILD) $(TORCH_ENV) $(QUIET_MAKE)
