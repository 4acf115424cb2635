#!/bin/bash
# Runs Python for Windows under Wine, with these arguments: `tests/platforms/windows.sh -m songbox demo`.
set -euo pipefail
cd "$(dirname "$0")/../.."
: "${PYTHON:=python3}"
place=$(realpath -m "${PLATFORMS:-build/platforms}/windows")
. tests/platforms/common.sh

# Every `stat` would ask the mount manager for the disk's number, which makes imports several times slower.
export WINEPREFIX="$place/wine" WINEDEBUG=-all WINEDLLOVERRIDES="ucrtbase=n,b;mscoree,mshtml,mountmgr.sys="
export WINEPATH="Z:$place/python;Z:$place/python/Library/bin" LC_ALL=C.UTF-8
# Otherwise torch's OpenMP asks for the processors' layout, which Wine 8 cannot give.
export KMP_AFFINITY=disabled

if ! cmp -s pyproject.toml "$place/installed.toml"; then
    install_python win-64
    install_packages x86_64-pc-windows-msvc "$place/python/Lib/site-packages" --editable '.[dev]'
    x86_64-w64-mingw32-gcc -shared -o "$place/python/bcryptprimitives.dll" tests/platforms/bcryptprimitives.c
    wine winecfg -v win10
    cp pyproject.toml "$place/installed.toml"
fi

export PYTHONPATH="Z:$PWD/daemon;Z:$PWD/training" NUMBA_CACHE_DIR="Z:$place/numba"
# Under Wine 8, Python cannot start with its output going to a file.
wine "$place/python/python.exe" "$@" 2>&1 | cat
