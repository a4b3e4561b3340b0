# shellcheck shell=bash
# add_subdirectory, with each way of coming by the dependencies that needs no network.
# shellcheck source=tests/consumers/common.sh
source "$(dirname "$0")/../common.sh"
need_dependencies

parent() { cmake -S "$here/projects/parent" -DTENON_SOURCE="$snapshot" -B "$@"; }

# They are installed.
parent installed -DCMAKE_PREFIX_PATH="$prefixes" -DDEVICES="${devices// /;}" -DCOMPILED=ON
train installed "$extras $devices"

# The parent installs Tenon only if it asks to.
cmake --install installed --prefix "$PWD/prefix"
[[ ! -e prefix ]] || fail "the parent installed Tenon"
parent installed -DTENON_INSTALL=ON -DTENON_WITH_OPENMP=OFF -DTENON_WITH_ZLIB=OFF \
  -DTENON_WITH_LIBZIP=OFF
expect_flags installed ""
cmake --install installed --prefix "$PWD/prefix" >/dev/null
probe REQUIRED -DCMAKE_PREFIX_PATH="$PWD/prefix;$prefixes"
expect_flags probe ""

# They are missing, but for an xsimd that is too old.
mkdir old
touch old/xsimdConfig.cmake
echo 'set(PACKAGE_VERSION 8.1.0)' >old/xsimdConfigVersion.cmake
expect_refusal "xsimd 13.2 to 14 (found, but of no use: 8.1.0)" xtensor Boost.Hana nlohmann_json \
  -DTENON_PROVIDE_DEPENDENCIES=ON -- parent bare "${bare_machine[@]}" -Dxsimd_DIR="$PWD/old"

# The parent has its own.
parent bare -DOWN_DEPENDENCIES=ON

# Tenon takes their sources.
mapfile -t sources < <(local_sources)
parent bare -DOWN_DEPENDENCIES=OFF -DTENON_PROVIDE_DEPENDENCIES=ON -DTENON_CONDA=OFF "${sources[@]}"
for source in "${sources[@]}"; do
  folder=${source#*=}/include
  [[ $folder == /usr/include ]] || expect_text "$(cat bare/compile_commands.json)" "$folder"
done
