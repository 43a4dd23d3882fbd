# What the scripts share. Source it; it does not change the working directory.
# shellcheck shell=bash

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build_dir=${AUTOTUNE_BUILD_DIR:-$root/build}

# Debian's Python modules are visible only to Debian's Python, which may not be the first on PATH.
python=/usr/bin/python3
[[ -x $python ]] || python=python3

# ONNX Runtime would else start threads that report to its makers.
export ORT_DISABLE_TELEMETRY=1

say() { printf '== %s\n' "$*" >&2; }

fail() {
  printf '%s: error: %s\n' "${0##*/}" "$1" >&2
  [[ -z ${2:-} ]] || printf '  hint: %s\n' "$2" >&2
  exit 3
}

# Usage: phase NAME COMMAND...    (runs it and says how long it took; .ci/run collects these times)
phase() {
  local phase_began=$SECONDS
  say "$1"
  "${@:2}"
  printf '%5d s  %s\n' $((SECONDS - phase_began)) "$1" | tee -a "${AUTOTUNE_PHASE_TIMES:-/dev/null}" >&2
}

# Prints the comment that opens the script.
usage() {
  sed -n '1d; /^#/!q; s/^# \?//p' "$0" >&2
  exit 2
}

# Installs those of the Debian packages that are missing.
need_packages() {
  if ! command -v apt-get >/dev/null; then
    say "This system has no apt. Install its equivalents of these Debian 12 packages: $*"
    return
  fi
  local package missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0

  if ((EUID != 0)); then
    command -v sudo >/dev/null || fail "packages are missing, and there is no sudo" \
      "as root, run: apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  say "Installing ${missing[*]}"
  local apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
  # One broken third-party source fails the update, yet need not stop the installation.
  "${apt[@]}" update >&2 || say "Some package lists could not be updated"
  "${apt[@]}" install -y --no-install-recommends --no-remove "${missing[@]}" >&2 ||
    fail "apt could not install ${missing[*]}" \
      "these are Debian 12's names; elsewhere, install the equivalents and run cmake yourself"
}

# Usage: unpack_packages FOLDER ARCHITECTURE PACKAGE...
# Unpacks them without installing them, and with package lists of its own, so the system stays as it is.
unpack_packages() {
  local folder=$1 architecture=$2 package
  shift 2
  [[ ! -d $folder ]] || return 0
  local state=$folder.apt
  local apt=(apt-get -qq -o APT::Architecture="$architecture" -o APT::Architectures="$architecture"
    -o APT::Sandbox::User="$(id -un)" -o Dir::State="$state" -o Dir::State::status="$state/status"
    -o Dir::Cache="$state/cache" -o Acquire::Languages=none)
  say "Unpacking $* for $architecture into $folder"
  rm -rf "$state"
  mkdir -p "$state/lists/partial" "$state/cache/archives/partial" "$state/files"
  touch "$state/status"
  "${apt[@]}" update >&2 || say "Some package lists could not be updated"
  (cd "$state" && "${apt[@]}" download "$@" >&2) || fail "apt could not fetch $* for $architecture"
  for package in "$state"/*.deb; do dpkg-deb --extract "$package" "$state/files"; done
  mv "$state/files" "$folder"
  rm -rf "$state"
}

# To install the server would start it, on every interface. The tests start their own, on loopback.
need_sshd() {
  need_packages openssh-client libwrap0
  command -v apt-get >/dev/null || return 0
  unpack_packages "$build_dir/sshd" "$(dpkg --print-architecture)" openssh-server
  ((EUID == 0)) || return 0
  # Root's sshd gives up its rights in these.
  id sshd &>/dev/null || useradd --system --no-create-home --shell /usr/sbin/nologin sshd
  mkdir -p /run/sshd
}

need_test_packages() {
  need_packages python3-pytest python3-pytest-xdist python3-jsonschema python3-onnx libonnx-testdata pocl-opencl-icd \
    ocl-icd-libopencl1 ocl-icd-opencl-dev oclgrind qemu-user slurmctld slurmd slurm-client munge iproute2 gfortran clang make
  need_sshd
  # Debian's onnx is years old, and the operators are tested on today's cases.
  need_python_packages "$build_dir/onnx" 'onnx==1.24.*'
  export AUTOTUNE_ONNX_PYTHON=$build_dir/onnx/bin/python
  need_nvidia_tools
  need_onnxruntime
}

# The Toolkit may lack the disassembler. CUTLASS's headers are the oracle for the stand-in's layouts.
need_nvidia_tools() {
  need_python_packages "$build_dir/nvidia" --no-deps 'nvidia-cuda-nvdisasm==13.*' 'nvidia-cutlass==4.2.*'
  local packages=("$build_dir"/nvidia/lib/python3*/site-packages)
  export AUTOTUNE_NVDISASM=${packages[0]}/nvidia/cu13/bin/nvdisasm
  export AUTOTUNE_CUTLASS_HEADERS=${packages[0]}/cutlass_library/source/include
}

# Usage: need_python_packages FOLDER PACKAGE...    (from PyPI, into an environment of their own)
need_python_packages() {
  local folder=$1
  shift
  [[ $(cat "$folder/installed" 2>/dev/null) != "$*" ]] || return 0
  need_packages python3-venv
  say "Installing $* into $folder"
  "$python" -m venv --clear "$folder"
  "$folder/bin/pip" install --quiet --disable-pip-version-check "$@" >&2
  echo "$*" >"$folder/installed"
}

# Usage: need_conda_packages FOLDER PACKAGE...    (from conda-forge, likewise)
need_conda_packages() {
  local folder=$1
  shift
  [[ ! -d $folder/lib ]] || return 0
  # Debian 12 has no conda.
  need_python_packages "$build_dir/rattler" 'py-rattler==0.30.*'
  say "Installing $* into $folder"
  "$build_dir/rattler/bin/python" "$root/scripts/conda_install.py" "$folder" "$@" >&2
}

# Only the headers are used. Without them the library is built with no provider.
need_onnxruntime_headers() { need_conda_packages "$build_dir/onnxruntime-cpp" 'onnxruntime-cpp ==1.24.2 *cpu'; }

need_onnxruntime_package() { need_python_packages "$build_dir/onnxruntime" onnxruntime numpy onnx; }

# Runs scripts/fetch-$1, unless the last file that it writes is there.
need_fetched() { [[ -f $build_dir/$1/$2 ]] || "$root/scripts/fetch-$1"; }

need_peers() { need_python_packages "$build_dir/peers" onnxruntime openvino numpy onnx; }

# Usage: run_beside_peers SCRIPT ARGUMENT...    (of scripts/models. Under CI=true, OpenVINO sends no telemetry)
run_beside_peers() {
  CI=true AUTOTUNE=$build_dir/autotune "$build_dir/peers/bin/python" "$root/scripts/models/$1" "${@:2}"
}

# Its wheel holds the C library too.
need_onnxruntime() {
  need_onnxruntime_headers
  need_onnxruntime_package
  local versions=("$build_dir"/onnxruntime/lib/python3*/site-packages/onnxruntime/capi/libonnxruntime.so.*)
  export AUTOTUNE_ONNXRUNTIME=${versions[0]}
}

# Usage: run_exporter SCRIPT ARGUMENT...    (with PyTorch, and the packages that export and quantise its models)
run_exporter() {
  local tools=$build_dir/exporters
  need_conda_packages "$tools" 'python 3.12.*' 'pytorch * cpu_generic*' onnx pip
  "$tools/bin/python" -m pip install --quiet 'transformers==5.*' onnxscript 'onnxruntime-genai==0.18.*' gguf >&2
  LD_LIBRARY_PATH=$tools/lib "$tools/bin/python" "$@"
}

# One for each core, as far as memory allows: a file that includes LLVM takes about 1 GiB to compile.
job_count() {
  local cores gibibytes
  cores=$(nproc)
  gibibytes=$(awk '/^MemAvailable:/ { print int($2 / 1048576) }' /proc/meminfo)
  echo $((gibibytes < 1 ? 1 : gibibytes < cores ? gibibytes : cores))
}

# Any arguments are CMake options.
configure() {
  need_packages g++ cmake ninja-build ccache mold llvm-19-dev libcli11-dev libfmt-dev libsimdjson-dev \
    libxgboost-dev libeigen3-dev libhwloc-dev libonnx-dev libprotobuf-dev libzstd-dev zlib1g-dev libicu-dev \
    libxxhash-dev opencl-c-headers doctest-dev
  local generator=()
  [[ -f $build_dir/CMakeCache.txt ]] || generator=(-G Ninja)
  cmake -S "$root" -B "$build_dir" "${generator[@]}" --log-level=WARNING "$@" >&2
}

# Usage: configure_instrumented unit|address|thread|fuzzer
configure_instrumented() {
  need_packages clang-19 libclang-rt-19-dev llvm-19
  configure -DCMAKE_C_COMPILER=clang-19 -DCMAKE_CXX_COMPILER=clang++-19 -DAUTOTUNE_INSTRUMENT="$1"
}

build_targets() {
  cmake --build "$build_dir" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(job_count)}" --target "$@" >&2
}

# Any arguments are ctest's options.
run_unit_tests() {
  ctest --test-dir "$build_dir" --output-on-failure --no-tests=error --timeout 1200 --parallel "$(job_count)" "$@"
}

# No more than two at once, since each may take every core.
run_end_to_end_tests() { "$python" -m pytest "$root/tests/cli" --numprocesses 2 --dist loadfile; }
