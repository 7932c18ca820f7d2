# Each tests/unit/test_NAME.c is a cmocka program, linked with what it uses of the shim.
# `make unit` runs them all and `make unit-NAME` one. To give one more objects or libraries:
#   $(BUILD)/tests/unit/test_NAME: $(BUILD)/obj/PATH.o
#   $(BUILD)/tests/unit/test_NAME: LDLIBS += -lz
UNIT_NAMES := $(patsubst tests/unit/test_%.c,%,$(wildcard tests/unit/test_*.c))
UNIT_PROGRAMS := $(UNIT_NAMES:%=$(BUILD)/tests/unit/test_%)
SHIM_ARCHIVE := $(if $(wildcard shim/shim.mk),$(BUILD)/libtgshim.a)

$(UNIT_PROGRAMS): $(BUILD)/tests/unit/%: $(BUILD)/obj/tests/unit/%.o $(SHIM_ARCHIVE)
	@mkdir -p $(@D)
	$(LINK) -o $@ $(filter %.o,$^) $(filter %.a,$^) $(LDLIBS) -lcmocka -ldl -lm

.PHONY: unit $(UNIT_NAMES:%=unit-%)
unit: $(UNIT_NAMES:%=unit-%)
test-programs: $(UNIT_PROGRAMS)

$(UNIT_NAMES:%=unit-%): unit-%: $(BUILD)/tests/unit/test_%
	$(TEST_ENV) LD_LIBRARY_PATH=$(CUDA_LIB)$${LD_LIBRARY_PATH:+:$$LD_LIBRARY_PATH} \
		timeout 300 $(UNIT_RUNNER) $<
