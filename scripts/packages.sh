# The Debian 12 packages that each job needs, and how to get them. The other scripts source this.
# shellcheck shell=bash disable=SC2034

product_packages=(
  cmake
  g++
  libabsl-dev
  libcli11-dev
  libcpp-httplib-dev
  libdw-dev
  libelf-dev
  libjs-d3
  liblzma-dev
  libmimalloc-dev
  libncurses-dev
  libprotozero-dev
  libspdlog-dev
  libunwind-dev
  libzstd-dev
  ninja-build
  nlohmann-json3-dev
  pkgconf
  zlib1g-dev
)

demo_packages=(
  libhwloc-dev
  libtbb-dev
)

packaging_packages=(
  dpkg-dev
  file
)

test_packages=(
  "${packaging_packages[@]}"
  bash-completion
  chromium
  clang
  git
  golang-1.19-go
  libbenchmark-dev
  libcap2-bin
  libdebuginfod1
  libgmock-dev
  libgoogle-perftools-dev
  libgtest-dev
  libjemalloc-dev
  libyaml-dev
  make
  mandoc
  perl
  python3
  python3-pytest
  python3-pytest-xdist
  sqlite3
  tmux
  valgrind
  xz-utils
  zsh
)

lint_packages=(
  clang-format-16
  clang-tidy-16
  g++-aarch64-linux-gnu
  git
  python3-flake8
  python3-mypy
  shellcheck
)

# None of these starts a service. nginx would, so scripts/test only unpacks it.
real_software_packages=(
  libpcre2-8-0
  nodejs
  openjdk-17-jdk-headless
  redis-tools
  ripgrep
)

apt_install() {
  local as_root=()
  if ((EUID != 0)); then
    command -v sudo >/dev/null || return 1
    as_root=(sudo)
  fi
  # One unreachable source fails the update, and the others may still have what is needed.
  "${as_root[@]}" apt-get update -qq || true
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq -y --no-install-recommends -o DPkg::Lock::Timeout=120 "$@"
}

# Installs those of the given packages that are missing. Leaves stdin and stdout alone.
install_packages() {
  if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian; going on in the hope that it has the equivalents of: $*" >&2
    return 0
  fi
  local installed package missing=()
  installed=$(dpkg-query --show --showformat='<${Package} ${db:Status-Status}>' "$@" 2>/dev/null) ||
    true
  for package in "$@"; do
    [[ $installed == *"<$package installed>"* ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  echo "Installing ${missing[*]}" >&2
  apt_install "${missing[@]}" </dev/null >&2 && return 0
  echo "Could not install the packages that this needs. Run this as root, then try again:" >&2
  echo "  apt-get update && apt-get install --no-install-recommends ${missing[*]}" >&2
  return 1
}

# Puts a package's files in build/PACKAGE. Installing it would start its service.
unpack_package() {
  [[ ! -d build/$1 ]] || return 0
  mkdir -p build
  (
    cd build || exit
    apt-get download -qq "$1" || { apt_install && apt-get download -qq "$1"; } || exit
    dpkg-deb --extract "$1"_*.deb "$1.part" && mv "$1.part" "$1" && rm "$1"_*.deb
  )
}
