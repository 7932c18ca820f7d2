CERTIFICATION := $(BUILD)/tests/certification
CERTIFICATION_OBJECTS := $(BUILD)/obj/tests/certification

.PHONY: certification-programs
test-programs: certification-programs
certification-programs: $(CERTIFICATION)/orders $(CERTIFICATION)/loop $(CERTIFICATION)/libnvrtc.so

$(CERTIFICATION_OBJECTS)/orders.o $(CERTIFICATION_OBJECTS)/loop.o: \
	$(BUILD)/ptx/tests/certification/lookalike.ptx.inc
$(BUILD)/ptx/tests/certification/lookalike.ptx: tests/certification/flaws.h

$(CERTIFICATION)/orders: $(BUILD)/libtgshim.a
$(CERTIFICATION)/orders $(CERTIFICATION)/loop: $(CERTIFICATION)/%: $(CERTIFICATION_OBJECTS)/%.o \
	| $(BUILD)/sim/libcuda.so
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ -L$(BUILD)/sim -lcuda -ldl -lm

$(CERTIFICATION)/libnvrtc.so: $(CERTIFICATION_OBJECTS)/mock_nvrtc.o
	@mkdir -p $(@D)
	$(LINK) -shared -o $@ $^ -ldl
