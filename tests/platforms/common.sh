# What windows.sh and arm.sh share. They run in the checkout's root, with $place set to a folder of their own.

# install_python CONDA_PLATFORM
install_python() {
    command -v micromamba >/dev/null || {
        echo "This needs micromamba on the PATH, to fetch Python for another system." >&2
        exit 1
    }
    [ -d "$place/python" ] || micromamba create --yes --quiet --root-prefix "$place/mamba" \
        --prefix "$place/python" --platform "$1" --override-channels --channel conda-forge python=3.11
}

# install_packages UV_PLATFORM SITE_PACKAGES REQUIREMENT...
# Unlike pip, uv reads the requirements' markers for the other system.
install_packages() {
    platform=$1 target=$2
    shift 2
    if [ ! -x "$place/tools/bin/uv" ]; then
        "$PYTHON" -m venv "$place/tools"
        "$place/tools/bin/pip" install --quiet uv
    fi
    "$place/tools/bin/uv" pip install --quiet --python "$PYTHON" --target "$target" \
        --python-platform "$platform" --python-version 3.11 "$@"
    # The code comes from PYTHONPATH, so that several checkouts can share one installation.
    rm -f "$target"/*songbox*.pth
}

# Each process would otherwise compile all that it imports, which is very slow in an emulator.
unset PYTHONDONTWRITEBYTECODE
