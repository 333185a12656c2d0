# The packages that each job needs, by their names in Debian, and how to get them: from apt, or from
# conda-forge into build/conda. The other scripts source this.
# shellcheck shell=bash disable=SC2034 source-path=SCRIPTDIR
checkout=$(dirname "$(dirname "$(realpath "${BASH_SOURCE[0]}")")")
# shellcheck source=sources/apt.sh
source "$checkout/scripts/sources/apt.sh"
# shellcheck source=sources/conda.sh
source "$checkout/scripts/sources/conda.sh"

# The packages carry the licence of each.
library_packages=(
  libabsl-dev
  libboost-dev
  libcli11-dev
  libdw-dev
  libelf-dev
  liblzma-dev
  libmimalloc-dev
  libncurses-dev
  libspdlog-dev
  libunwind-dev
  libzstd-dev
  nlohmann-json3-dev
  node-d3
  zlib1g-dev
)

product_packages=(
  "${library_packages[@]}"
  cmake
  g++
  ninja-build
  pkgconf
)

demo_packages=(
  libhwloc-dev
  libtbb-dev
)

test_packages=(
  bash-completion
  chromium
  clang
  dwz
  elfutils
  git
  golang-go
  libbenchmark-dev
  libcap2-bin
  libdebuginfod1
  libgmock-dev
  libgoogle-perftools-dev
  libgtest-dev
  libjemalloc-dev
  libpython3-dev
  libucx-dev
  libyaml-dev
  lld
  llvm
  make
  mandoc
  mold
  musl-tools
  perl
  python3
  python3-pytest
  python3-pytest-xdist
  sqlite3
  strace
  tmux
  valgrind
  xz-utils
  zsh
)

lint_packages=(
  clang-format-16
  clang-tidy-16
  eslint
  g++-aarch64-linux-gnu
  git
  node-typescript
  python3-flake8
  python3-mypy
  shellcheck
)

# None of these starts a service. nginx would, so scripts/test only unpacks it.
real_software_packages=(
  libpcre2-8-0
  nodejs
  default-jdk-headless
  python3-gunicorn
  redis-tools
  ripgrep
)

# Prints apt or conda. A build stays with conda once it has begun there.
package_source() { # PACKAGE...
  if [[ -n ${PACKAGES_FROM-} ]]; then
    echo "$PACKAGES_FROM"
  elif [[ -d $checkout/build/conda/conda-meta ]]; then
    echo conda
  elif apt_is_new_enough && { [[ -z $(apt_missing "$@") ]] || apt_is_permitted; }; then
    echo apt
  elif conda_tool >/dev/null; then
    echo conda
  else
    echo apt
  fi
}

# Installs those of the given packages that are missing, and puts them on PATH. Sets packages_from,
# and python to the one that has the packages' modules. Leaves stdin and stdout alone.
install_packages() {
  packages_from=$(package_source "$@")
  python=python3
  case $packages_from in
    apt)
      python=/usr/bin/python3
      apt_provide "$@" && return
      # As when a release lacks a package, or Ubuntu's universe is switched off.
      [[ -z ${PACKAGES_FROM-} ]] && conda_tool >/dev/null && PACKAGES_FROM=conda install_packages "$@"
      ;;
    conda)
      # CMake would keep the compiler and the libraries of an earlier build.
      [[ -d $checkout/build/conda/conda-meta ]] || rm -f "$checkout"/build/{CMakeCache.txt,build.ninja}
      conda_provide_toolchain "$checkout/build" "$(conda_glibc_for_this_system)" "$@"
      ;;
    system) ;;
    *) echo "PACKAGES_FROM is $packages_from; expected apt, conda or system." >&2 && return 1 ;;
  esac
}

# Makes a server's programs available in build/PACKAGE or on PATH, without starting its service.
provide_server() { # PACKAGE
  if [[ $packages_from == apt ]]; then apt_unpack "$1"; else install_packages "$1"; fi
}

provide_prometheus() {
  provide_server prometheus || return
  # After Debian 12 it is a package of its own.
  [[ $packages_from != apt || -x build/prometheus/usr/bin/promtool ]] || apt_unpack promtool
}
