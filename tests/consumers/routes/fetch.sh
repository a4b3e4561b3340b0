# shellcheck shell=bash
# FetchContent from a git URL, on a machine that has none of the dependencies.
# shellcheck source=tests/consumers/common.sh
source "$(dirname "$0")/../common.sh"
need_dependencies

# Without conda, Tenon would download the dependencies' sources.
mapfile -t sources < <(local_sources)
cmake -S "$here/projects/parent" -B build "${bare_machine[@]}" "${sources[@]}" \
  -DTENON_URL="file://$snapshot" -DTENON_TAG="$(git -C "$snapshot" rev-parse HEAD)" \
  -DTENON_PROVIDE_DEPENDENCIES=ON
train build "$(has openmp && echo openmp)"

expect_untouched build/_deps/tenon-src
if find_conda; then
  expect_text "$(cat build/compile_commands.json)" \
    "$PWD"/build/_deps/tenon-build/.deps/{xsimd,xtensor,libboost,nlohmann}
fi
