$(addprefix $(BUILD)/tests/unit/test_,fuse group run_guards): $(BUILD)/obj/tests/unit/fake_pointwise.o
