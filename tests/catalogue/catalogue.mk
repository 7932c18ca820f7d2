DESCRIBE := $(BUILD)/tests/catalogue/describe

$(DESCRIBE): $(BUILD)/obj/tests/catalogue/describe.o $(BUILD)/libtgshim.a
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ -ljansson

test-programs: $(DESCRIBE)
