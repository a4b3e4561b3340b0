# shellcheck shell=bash
# vcpkg install of the overlay port, with no downloads: stand-ins take the place of vcpkg's ports.
# shellcheck source=tests/consumers/common.sh
source "$(dirname "$0")/../common.sh"

readonly root=$checkout/.deps/vcpkg-2023.04.15
need_tool "${root##*/}" --no-deps vcpkg=2023.04.15 vcpkg-tool=2023.03.14
need_dependencies
command -v ninja || skip "vcpkg needs ninja"

export VCPKG_ROOT=$root/share/vcpkg VCPKG_FORCE_SYSTEM_BINARIES=1 VCPKG_DISABLE_METRICS=1
export STAND_IN_PREFIXES=$prefixes

# One portfile serves every stand-in. The helper ports and cuda are vcpkg's own.
stand_in() {
  mkdir -p "ports/$1"
  cp "$here/stand_ins/vcpkg/portfile.cmake" "ports/$1"
  printf '{"name": "%s", "version": "1", "dependencies": [%s]}\n' "$1" \
    '{"name": "vcpkg-cmake-config", "host": true}'"${2:+, $2}" >"ports/$1/vcpkg.json"
}
for port in boost-hana libzip nlohmann-json opencl protozero xsimd xtl zlib; do
  stand_in "$port"
done
stand_in xtensor '"xtl", "nlohmann-json"'

# install FEATURES: as a project does whose manifest asks for these and no others.
install() {
  local features
  features=$(sed -E 's/[a-z]+/"&",/g; s/, *$//' <<<"$1")
  printf '{"dependencies": [{"name": "tenon", "default-features": false, "features": [%s]}]}\n' \
    "$features" >vcpkg.json
  XDG_CACHE_HOME=$PWD/cache "$root/bin/vcpkg" install --no-downloads --binarysource=clear \
    --overlay-ports="$snapshot/vcpkg" --overlay-ports=ports --x-buildtrees-root=buildtrees \
    --x-packages-root=packages --downloads-root=downloads --enforce-port-checks
}
toolchain=(--toolchain "$VCPKG_ROOT/scripts/buildsystems/vcpkg.cmake"
  -DVCPKG_INSTALLED_DIR="$PWD/vcpkg_installed")

output=$(install "$extras $devices onnx" 2>&1) || fail "$output"
expect_text "$output" "$(head -n 1 "$snapshot/vcpkg/tenon/usage")"
cmake -S "$snapshot/conan/test_package" -B consumer "${toolchain[@]}" -DDEVICES="${devices// /;}"
train consumer "$extras $devices" ${quick:+--target consumer}

# With no features, what the machine happens to have stays out. The port's version is Tenon's.
install ""
port_version=$(sed -n 's/^  "version": "\(.*\)",$/\1/p' "$snapshot/vcpkg/tenon/vcpkg.json")
probe "$port_version EXACT REQUIRED" "${toolchain[@]}"
expect_flags probe ""
