$(addprefix $(BUILD)/tests/unit/test_,fuse group relocation run_guards): $(BUILD)/obj/tests/unit/fake_pointwise.o
