# shellcheck shell=bash
# What run and the routes share. A route starts in an empty folder.

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
checkout=$(cd "$here/../.." && pwd)
readonly here checkout skipped=77

# Exported by run. The last two are lists with spaces between.
export snapshot      # a copy of Tenon's sources, which no route may change
export quick         # not empty if only the route `subdirectory` builds tenon::compiled
export tenon_version # as CMake reads it
export compiler_id   # GNU or Clang
export prefixes      # of the installed dependencies, as a CMake list; empty if any is missing
export extras        # those of openmp, zlib and libzip that this machine has
export devices       # those of cuda and opencl that it can build for

export CXX=${CXX:-c++}
export CXXFLAGS="-O0 -Wall -Wextra -Wpedantic -Wconversion -Wshadow -Werror"
export CMAKE_EXPORT_COMPILE_COMMANDS=ON

# Makes find_package and find_path see nothing that is installed, as in a cross build.
# shellcheck disable=SC2034
readonly bare_machine=(
  -DCMAKE_FIND_ROOT_PATH="$here/projects"
  -DCMAKE_FIND_ROOT_PATH_MODE_PACKAGE=ONLY -DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY
)

fail() {
  echo "error: $*" >&2
  exit 1
}

skip() {
  echo "$*"
  exit "$skipped"
}

has() { [[ " $extras $devices " == *" $1 "* ]]; }

need_dependencies() {
  [[ $prefixes ]] || skip "the dependencies are not installed, and no conda provided them"
}

find_conda() { command -v micromamba || command -v mamba || command -v conda; }

# need_tool FOLDER ARGUMENT...: installs conda-forge packages into .deps/FOLDER, once.
need_tool() {
  local prefix=$checkout/.deps/$1 conda
  shift
  [[ ! -e $prefix/complete ]] || return 0
  conda=$(find_conda) || skip "there is no micromamba, mamba or conda to install ${prefix##*/}"
  rm -rf "$prefix"
  "$conda" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@"
  touch "$prefix/complete"
}

# Prints the prefix whose include folder holds the file or folder named.
prefix_of() {
  local prefix list
  IFS=';' read -ra list <<<"$prefixes"
  for prefix in "${list[@]}"; do
    if [[ -e $prefix/include/$1 ]]; then
      echo "$prefix"
      return
    fi
  done
  fail "no prefix has include/$1: $prefixes"
}

# Prints the file that raises this compiler's constexpr limits, within the folder given.
limits_in() { [[ $compiler_id == GNU ]] && echo "$1/gcc.flags" || echo "$1/clang.flags"; }

# expect_text TEXT PHRASE...: whatever the line breaks, since CMake wraps its messages.
expect_text() {
  local text phrase
  text=$(tr -s ' \n' ' ' <<<"$1")
  for phrase in "${@:2}"; do
    [[ $text == *"$phrase"* ]] || fail "expected \"$phrase\" in: $1"
  done
}

# expect_refusal PHRASE... -- COMMAND...
expect_refusal() {
  local phrases=() output
  while [[ $1 != -- ]]; do
    phrases+=("$1")
    shift
  done
  shift
  if output=$("$@" 2>&1); then fail "this should have failed: $*"; fi
  expect_text "$output" "${phrases[@]}"
}

expect_untouched() {
  local changes
  changes=$(git -C "$1" status --porcelain --ignored)
  [[ -z $changes ]] || fail "the build wrote into Tenon's sources: $changes"
}

# expect_learned OUTPUT PARTS: the consumer learned, and with exactly these optional parts.
expect_learned() {
  local part
  expect_text "$1" "Tenon $tenon_version " "learned: the loss went"
  for part in openmp zlib libzip cuda opencl; do
    if [[ " $2 " == *" $part "* ]]; then
      expect_text "$1" "with $part:"
    elif [[ $1 == *"with $part:"* ]]; then
      fail "the consumer should have been built without $part"
    fi
  done
}

# expect_flags BUILD PARTS: a configured project has the limits, and exactly these of the extras.
expect_flags() {
  local commands limits part
  local -A flag_of=([openmp]=-fopenmp [zlib]=-DTENON_WITH_ZLIB [libzip]=-DTENON_WITH_LIBZIP)
  commands=$(cat "$1/compile_commands.json")
  mapfile -t limits <"$(limits_in "$snapshot/cmake")"
  expect_text "$commands" "${limits[@]}"
  for part in "${!flag_of[@]}"; do
    if [[ " $2 " == *" $part "* ]]; then
      expect_text "$commands" "${flag_of[$part]}"
    elif [[ $commands == *"${flag_of[$part]}"* ]]; then
      fail "$1 should have been configured without $part"
    fi
  done
}

# train BUILD PARTS [BUILD OPTION...]: builds and runs the consumers of a configured project.
train() {
  expect_flags "$1" "$2"
  cmake --build "$1" "${@:3}"
  local program
  for program in "$PWD/$1"/consumer*; do expect_learned "$(cd "$1" && "$program")" "$2"; done
}

# probe REQUEST OPTION...: configures a project that calls find_package(tenon REQUEST), in ./probe.
# The options stay in its cache.
probe() { cmake -S "$here/projects/probe" -B probe -DREQUEST="${1// /;}" "${@:2}"; }

# Prints the options that put installed headers in the place of the sources that Tenon downloads.
local_sources() {
  echo "-DFETCHCONTENT_SOURCE_DIR_TENON_XSIMD=$(prefix_of xsimd)"
  echo "-DFETCHCONTENT_SOURCE_DIR_TENON_XTL=$(prefix_of xtl)"
  echo "-DFETCHCONTENT_SOURCE_DIR_TENON_XTENSOR=$(prefix_of xtensor)"
  echo "-DFETCHCONTENT_SOURCE_DIR_TENON_HANA=$(prefix_of boost/hana)"
  echo "-DFETCHCONTENT_SOURCE_DIR_TENON_JSON=$(prefix_of nlohmann)"
}
