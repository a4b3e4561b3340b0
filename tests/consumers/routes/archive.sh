# shellcheck shell=bash
# CPack's archive, unpacked elsewhere: found by CMake, and used by a plain compiler.
# shellcheck source=tests/consumers/common.sh
source "$(dirname "$0")/../common.sh"
need_dependencies

cmake -S "$snapshot" -B build -DBUILD_TESTING=OFF -DCMAKE_PREFIX_PATH="$prefixes"
cmake --build build --target package
tar -xzf "build/tenon-$tenon_version.tar.gz"
rm -r build
prefix=$PWD/tenon-$tenon_version

cmp "$snapshot/LICENSE" "$prefix/share/doc/tenon/LICENSE"
diff -r "$snapshot/include" "$prefix/include"

probe "$tenon_version EXACT REQUIRED" -DCMAKE_PREFIX_PATH="$prefix;$prefixes"
expect_flags probe "$extras"

read -ra flags <<<"$CXXFLAGS"
for headers in xsimd xtl xtensor boost/hana nlohmann; do
  folder=$(prefix_of "$headers")/include
  [[ $folder == /usr/include ]] || flags+=(-isystem "$folder") # that one breaks #include_next
done
"$CXX" -std=c++20 "@$(limits_in "$prefix/share/tenon")" -I"$prefix/include" "${flags[@]}" \
  "$snapshot/conan/test_package/consumer.cpp" -o consumer
expect_learned "$(./consumer)" ""

# The manual spells the flags out for those who have no use for the files.
mapfile -t limits < <(cat "$prefix"/share/tenon/*.flags)
expect_text "$(cat "$checkout/docs/installing.md")" "${limits[@]}"
