#!/usr/bin/env bash
# Installs missing packages, builds a self-contained wheel or a .deb in build/dist, and prints its path.
#
#   scripts/package.sh wheel|deb
#
# The wheel is for the Python that PYTHON names, by default python3.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$(readlink -f "$0")")/common.sh"

# add_licences TREE LIBRARY...: puts those of the libraries' Debian packages in an unpacked wheel.
add_licences() {
  local folder library package
  folder=$(echo "$1"/*.dist-info)/licenses/bundled
  mkdir -p "$folder"
  cp -rL /usr/share/common-licenses "$folder"
  for library in "${@:2}"; do
    # auditwheel has put a hash in the name.
    library=$(basename "$library" | sed -E 's/-[0-9a-f]{8}\././')
    package=$(dpkg-query --search "*/$library" | sed -n '1s/:.*//p')
    cp "/usr/share/doc/$package/copyright" "$folder/$package"
  done
  # These are only headers, and so are compiled in.
  for package in libcli11-dev libprotozero-dev libspdlog-dev libtomlplusplus-dev libxbyak-dev nlohmann-json3-dev; do
    cp "/usr/share/doc/$package/copyright" "$folder/$package"
  done
}

make_wheel() {
  local tools
  install_packages python3-dev
  tools=$(python_environment wheel "$root/scripts/wheel_requirements.txt")/bin
  # Two ninjas in one folder corrupt each other's work.
  mkdir -p "$root/build/wheel"
  CMAKE_BUILD_PARALLEL_LEVEL=$(build_jobs) flock "$root/build/wheel" "$tools/python" -m pip \
    --python "$(command -v "${PYTHON:-python3}")" wheel --verbose --no-deps --wheel-dir "$work/linked" "$root"
  PATH=$tools:$PATH auditwheel repair --zip-compression-level 0 --wheel-dir "$work/bundled" "$work"/linked/*.whl
  "$tools/python" -m wheel unpack --dest "$work/tree" "$work"/bundled/*.whl
  local trees=("$work"/tree/*)
  add_licences "${trees[0]}" "${trees[0]}"/pestle.libs/*-????????.*
  "$tools/python" -m wheel pack --dest-dir "$work" "${trees[0]}"
}

make_deb() {
  install_packages dpkg-dev file
  build_preset deb -DPESTLE_WERROR="$PESTLE_WERROR"
  cpack --config "$root/build/deb/CPackConfig.cmake" -B "$work"
}

[[ $# == 1 && $1 =~ ^(wheel|deb)$ ]] || die "usage: package.sh wheel|deb"
umask 022
install_build_packages
# A package may well be installed on a machine with a GPU.
install_gpu_compiler
mkdir -p "$root/build/dist"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
"make_$1" </dev/null >&2
made=("$work"/pestle*)
mv "${made[0]}" "$root/build/dist"
echo "$root/build/dist/$(basename "${made[0]}")"
