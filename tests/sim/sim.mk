# The simulated GPU: the driver, the stand-ins for the libraries above it, and two scripts.
SIM := $(BUILD)/sim
SIM_GENERATED := $(BUILD)/obj/tests/sim/generated
SIM_DRIVER := $(SIM)/libcuda.so.1
sim_objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard $(1)))
SIM_DRIVER_OBJECTS := $(call sim_objects,tests/sim/driver/*.c)
SIM_ENGINE_OBJECTS := $(call sim_objects,tests/sim/ptx/*.c)
# -Bsymbolic: neither the driver's own calls nor what cuGetProcAddress returns can be interposed.
SIM_SHARED = -shared -Wl,-Bsymbolic,-z,nodelete,-z,separate-code,-soname,$(@F)

.PHONY: sim-core
sim: sim-core
sim-core: $(SIM_DRIVER) $(SIM)/libcuda.so $(SIM)/site/sitecustomize.py $(BUILD)/simrun \
	$(BUILD)/simpython

$(SIM_DRIVER): $(SIM_DRIVER_OBJECTS) $(SIM_ENGINE_OBJECTS) tests/sim/driver/exports.map
	@mkdir -p $(@D)
	$(LINK) $(SIM_SHARED) -Wl,--version-script=$(filter %.map,$^) -o $@ $(filter %.o,$^) \
		-llz4 -lzstd -lm -ldl

$(SIM)/libcuda.so: $(SIM_DRIVER)
	ln -sf $(<F) $@

$(SIM_ENGINE_OBJECTS): COMPILE += -O3 -ffp-contract=off -fno-math-errno -fno-strict-aliasing -Wno-psabi
$(SIM_DRIVER_OBJECTS): COMPILE += -I$(SIM_GENERATED) -fno-semantic-interposition
$(SIM_DRIVER_OBJECTS): | $(SIM_GENERATED)/driver_entries.inc $(SIM_GENERATED)/driver_errors.inc

$(SIM_GENERATED)/driver_entries.inc: tests/sim/driver/entries.awk $(CUDA_INCLUDE)/cuda.h
	@mkdir -p $(@D)
	awk -f $< $(CUDA_INCLUDE)/cuda*Typedefs.h >$@

$(SIM_GENERATED)/driver_errors.inc: $(CUDA_INCLUDE)/cuda.h
	@mkdir -p $(@D)
	sed -nE 's/^ +(CUDA_SUCCESS|CUDA_ERROR_\w+) += .*/ERROR(\1)/p' $< >$@

$(SIM)/site/sitecustomize.py: tests/sim/site/sitecustomize.py
	install -D -m 644 $< $@

$(BUILD)/simrun $(BUILD)/simpython: $(BUILD)/%: tests/sim/%.sh
	@mkdir -p $(@D)
	sed 's|@TORCH_ENV@|$(TORCH_ENV)|' $< >$@
	chmod +x $@
