#!/bin/sh
# Runs Python for 64-bit ARM under qemu, with these arguments: `tests/platforms/arm.sh -m songbox --help`.
set -eu
cd "$(dirname "$0")/../.."
: "${PYTHON:=python3}"
place=$(realpath -m "${PLATFORMS:-build/platforms}/arm")
. tests/platforms/common.sh
launcher=$place/python/bin/emulated-python

if ! cmp -s pyproject.toml "$place/installed.toml"; then
    CONDA_OVERRIDE_GLIBC=2.36 install_python linux-aarch64
    install_packages aarch64-manylinux_2_36 "$place/python/lib/python3.11/site-packages" \
        --editable . grimp hypothesis psutil pytest
    mkdir -p "$place/root/proc"
    ln -sfn /usr/aarch64-linux-gnu/lib "$place/root/lib"
    # onnxruntime crashes on the host's list of processors. These are a Raspberry Pi 5's.
    for core in $(seq 0 $(($(nproc --all) - 1))); do
        printf 'processor\t: %s\nFeatures\t: fp asimd aes crc32 atomics fphp asimdhp asimdrdm asimddp\n' "$core"
        printf 'CPU implementer\t: 0x41\nCPU architecture: 8\nCPU variant\t: 0x4\n'
        printf 'CPU part\t: 0xd0b\nCPU revision\t: 1\n\n'
    done >"$place/root/proc/cpuinfo"
    # With -0 this script is `sys.executable`, so the processes that Python starts are emulated too.
    cat >"$launcher" <<END
#!/bin/sh
exec qemu-aarch64-static -cpu cortex-a76 -L "$place/root" -0 "$launcher" "$place/python/bin/python3.11" "\$@"
END
    chmod +x "$launcher"
    cp pyproject.toml "$place/installed.toml"
fi

export PYTHONPATH="$PWD/daemon:$PWD/training" NUMBA_CACHE_DIR="$place/numba"
exec "$launcher" "$@"
