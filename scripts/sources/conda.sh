# Packages from conda-forge, in an environment within the checkout. This needs no root.
# shellcheck shell=bash

# conda-forge's names, where they differ from Debian's. Without a package, the tests that need it
# say that they are skipped.
declare -A conda_names=(
  [chromium]=""
  [clang]="clang clangxx compiler-rt"
  [default-jdk-headless]=openjdk
  [dwz]=""
  [g++]="gcc gxx binutils"
  # Later versions bring pprof only as source.
  [golang-go]="go-nocgo<1.25"
  [libabsl-dev]=libabseil
  [libbenchmark-dev]=benchmark
  [libboost-dev]=libboost-headers
  [libcap2-bin]=libcap
  [libcli11-dev]=cli11
  [libdebuginfod1]=elfutils
  [libdw-dev]=elfutils
  [libelf-dev]=elfutils
  [libgmock-dev]=gmock
  [libgoogle-perftools-dev]=gperftools
  [libgtest-dev]=gtest
  [libhwloc-dev]=libhwloc
  [libjemalloc-dev]=jemalloc
  [liblzma-dev]=liblzma-devel
  # The library does not use a version that it has not been checked with.
  [libmimalloc-dev]="mimalloc<3.5"
  [libncurses-dev]=ncurses
  [libpcre2-8-0]=pcre2
  [libpython3-dev]=python
  [libspdlog-dev]=spdlog
  [libtbb-dev]=tbb-devel
  [libucx-dev]=""
  [libunwind-dev]=libunwind
  [libyaml-dev]=yaml
  [libzstd-dev]=zstd
  [llvm]=llvm-tools
  [mandoc]=""
  # It would hold mimalloc at the version that it was built with.
  [mold]=""
  [musl-tools]=""
  [ninja-build]=ninja
  [nlohmann-json3-dev]=nlohmann_json
  [node-d3]="d3=5"
  [pkgconf]=pkg-config
  [python3]=python
  [python3-pytest]=pytest
  [python3-pytest-xdist]=pytest-xdist
  [python3-gunicorn]=gunicorn
  [redis-tools]=redis-server
  [sqlite3]=sqlite
  [xz-utils]=xz
  [zlib1g-dev]=zlib
)

conda_tool() {
  # Their shell hooks make functions, which a script does not see, and set these variables.
  grep -m 1 . <(type -P micromamba mamba conda "${MAMBA_EXE-}" "${CONDA_EXE-}")
}

# The newest version of conda-forge's sysroots whose programs run here.
conda_glibc_for_this_system() {
  local own version
  own=$(getconf GNU_LIBC_VERSION)
  for version in 39 34 28; do
    ((version > ${own##*.})) || break
  done
  echo "2.$version"
}

# Prints conda-forge's packages for those of Debian.
conda_specs() { # PACKAGE...
  local package
  for package in "$@"; do xargs -rn 1 <<<"${conda_names[$package]-$package}"; done
}

# Makes sure that the environment has the packages, and makes the build and the tests use it.
conda_provide() { # FOLDER PACKAGE...
  local folder=$1 asked=$1/asked-for tool verb=create specs said
  # Earlier wishes are repeated, so that no later package undoes a version. Of two for one package,
  # the newer holds.
  mapfile -t specs < <({ conda_specs "${@:2}" && cat "$asked" 2>/dev/null; } |
    awk -F '[<=>]' '!seen[$1]++' | LC_ALL=C sort)
  if [[ ! -e $asked || $(printf '%s\n' "${specs[@]}") != "$(<"$asked")" ]]; then
    if ! tool=$(conda_tool); then
      echo "This takes packages from conda-forge, and needs micromamba, mamba or conda on PATH." >&2
      return 1
    fi
    echo "Installing from conda-forge in $folder: ${specs[*]}" >&2
    [[ ! -d $folder/conda-meta ]] || verb=install
    # With --quiet, micromamba would not say why it fails.
    if ! said=$("$tool" $verb --yes --prefix "$folder" --override-channels --channel conda-forge \
      "${specs[@]}" </dev/null 2>&1); then
      tail -n 40 <<<"$said" >&2
      return 1
    fi
    printf '%s\n' "${specs[@]}" >"$asked"
  fi
  export PATH=$folder/bin:$PATH CMAKE_PREFIX_PATH=$folder PKG_CONFIG_PATH=$folder/lib/pkgconfig
}

# The same, in FOLDER/conda and with compilers that build for this version of glibc.
conda_provide_toolchain() { # FOLDER GLIBC_VERSION PACKAGE...
  local machine platform
  machine=$(uname -m)
  platform=linux-${machine/x86_64/64}
  # A sysroot's own kernel headers are as old as its glibc, and would lack Landlock and other calls
  # that heapledger uses where the kernel has them.
  (conda_provide "$1/kernel-headers" "kernel-headers_$platform>=5.14") || return
  export CXXFLAGS="-isystem $1/kernel-headers/$machine-conda-linux-gnu/sysroot/usr/include"
  conda_provide "$1/conda" "sysroot_$platform=$2" "${@:3}"
}
