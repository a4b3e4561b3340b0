# cmake -DROOT=<scratch folder> -P check_pages_test.cmake
#
# check_pages.cmake accepts a small good page, and names the place of each fault put into it.
cmake_minimum_required(VERSION 3.25)
include("${CMAKE_CURRENT_LIST_DIR}/../support/expect_script.cmake")

file(WRITE "${ROOT}/README.md" "# Home\n## The `Plan`, again\n## The Plan again\n")
file(WRITE "${ROOT}/examples/other.cpp" "int elsewhere;\n")
file(WRITE "${ROOT}/tests/page_test.cpp" [=[
#include <array>
int main() {
  std::array<char, 2> a{'[', '\n'};

  a[1] = a[0];
  return a[1] != '[';
}
]=])
set(page [=[
# Title
See [this](#title), [that](../README.md#the-plan-again-1) and `f[0](x)`.
```cpp
#include <array>

std::array<char, 2> a{'[', '\n'};
a[1] = a[0];
```
```sh
# Comment
```
]=])

function(expect_with old new complaint)
  string(REPLACE "${old}" "${new}" changed "${page}")
  file(WRITE "${ROOT}/docs/page.md" "${changed}")
  expect_script("${CMAKE_CURRENT_LIST_DIR}/check_pages.cmake" "${complaint}")
endfunction()

expect_with("Title" "Title" "")
expect_with("<array>" "<vector>" "docs/page.md:4: no source")
expect_with("a[1] =" "a[0] =" "docs/page.md:6: no source .* as in tests/page_test.cpp")
expect_with("= a[0];" "= a[0]" "docs/page.md:6: no source")
expect_with("std::array" "array" "docs/page.md:6: no source")
expect_with("<array>\n" "<array>" "docs/page.md:4: no source")
expect_with("a[0];" "a[0];\n\nint main() {" "docs/page.md:9: no source")
expect_with("a[0];" "a[0];\n\nint elsewhere;" "docs/page.md:9: no source")
expect_with("```sh" "```C++" "docs/page.md:10: no source")
expect_with("Comment\n```" "Comment" "docs/page.md: a block of code is never closed")
expect_with("../README" "README" "docs/page.md:2: the link .* leads to no file")
expect_with("again-1" "again-2" "docs/page.md:2: the link .* leads to no heading")
expect_with("#title" "#comment" "docs/page.md:2: the link #comment leads to no heading")
