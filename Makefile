# Each part of the tree brings its own rules; this file holds what they share.
BUILD ?= build
CUDA_HOME ?= /usr/local/cuda
CUDA_INCLUDE ?= $(CUDA_HOME)/include
CUDA_LIB ?= $(CUDA_HOME)/lib64

CFLAGS ?= -O2 -g
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes
COMPILE = $(CC) -std=gnu11 -D_GNU_SOURCE -pthread -fPIC -MMD -MP $(WARNINGS) \
	-isystem $(CUDA_INCLUDE) $(CPPFLAGS) $(CFLAGS)
LINK = $(CC) -pthread $(CFLAGS) $(LDFLAGS)

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.PHONY: all clean

include $(wildcard mk/*.mk shim/*.mk tools/*.mk tests/*/*.mk bench/*.mk examples/*.mk)

clean:
	rm -rf $(BUILD)

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
