$(BUILD)/tests/unit/test_fuse $(BUILD)/tests/unit/test_group: $(BUILD)/obj/tests/unit/fake_pointwise.o
