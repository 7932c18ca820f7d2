#!/bin/sh
# Python with PyTorch, on the simulated GPU. `make sim-core` installs this as build/simpython.
set -eu
self=$(readlink -f "$0")
python="@TORCH_ENV@/bin/python"
if [ ! -x "$python" ]; then
    echo "simpython: there is no $python; \`make sim\` installs it" >&2
    exit 127
fi
exec "${self%/*}/simrun" "$python" "$@"
