# Each part of the tree brings its own rules; this file holds what they share.
BUILD ?= build
CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/tgshim
TORCH_ENV ?= $(CACHE)/torch
CUDA_HOME ?= /usr/local/cuda
CUDA_INCLUDE ?= $(CUDA_HOME)/include
CUDA_LIB ?= $(CUDA_HOME)/lib64

CFLAGS ?= -O2 -g
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes
C_DIALECT = -std=gnu11 -D_GNU_SOURCE -isystem $(CUDA_INCLUDE)
COMPILE = $(CC) $(C_DIALECT) -pthread -fPIC -MMD -MP $(WARNINGS) $(CPPFLAGS) $(CFLAGS)
LINK = $(CC) -pthread $(CFLAGS) $(LDFLAGS)

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.PHONY: all sim clean

include $(wildcard mk/*.mk shim/*.mk tools/*.mk tests/*/*.mk bench/*.mk examples/*.mk)

# A part that needs other flags has its own, more specific, rule.
$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) -Ishim -Iinclude -I. -I$(BUILD)/ptx -c -o $@ $<

clean:
	rm -rf $(BUILD)

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
