test-programs: $(BUILD)/tests/hide_nvrtc.so

$(BUILD)/tests/hide_nvrtc.so: tests/support/hide_nvrtc.c
	@mkdir -p $(@D)
	$(CC) $(C_DIALECT) $(WARNINGS) -shared -fPIC -o $@ $<
