"""Runs clang-tidy on the sources of a configured build: tidy.py BUILD [SOURCE...]

Checking Tenon's headers again under every source would take most of the time. They are checked under
a few sources, which between them instantiate most templates. The others get them precompiled, as
system headers and without the bodies of functions that only run at run time.
"""

import json
import os
import shlex
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
LIBRARY = ROOT / "tests/support/library.hpp"

# Version 22 is the first that does not walk the system headers too.
TIDY = "clang-tidy-22"
COMPILER = "clang++-22"

# The first is given every header. The second has the flags of the tests.
CHECKED_WITH_HEADERS = (
    "examples/run_graph.cpp",
    "test_support.dir/Unity/unity_0_cxx.cxx",
    "examples/train_cnn.cpp",
    "examples/stream_audio.cpp",
    "tidy_library.cpp",
)

# These have projects of their own.
CONSUMERS = (str(ROOT / "conan/test_package/consumer.cpp"),)

# No build has this one until the model for its header has been exported.
POLICY = str(ROOT / "benchmarks/native/policy.cpp")


def flags_by_source(build: Path) -> dict[str, list[str]]:
    """A source that is built in several ways gets the flags of the first."""
    found: dict[str, list[str]] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        found.setdefault(entry["file"], words[1 : words.index("-o")])
    return found


def join_library(build: Path, flags: dict[str, list[str]]) -> None:
    """Only the sources of the compiled form see its code, and they share most of their headers."""
    sources = [str(source) for source in sorted((ROOT / "src").glob("*.cpp"))]
    joined = build.resolve() / "tidy_library.cpp"
    joined.write_text("".join(f'#include "{source}"  // NOLINT(*-include)\n' for source in sources))
    for source in sources:
        flags[str(joined)] = flags.pop(source)


def tidy(source: str, flags: list[str]) -> subprocess.CompletedProcess[str]:
    command = [TIDY, "--quiet", f"--config-file={ROOT / '.clang-tidy'}", source, "--", *flags]
    return subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False
    )


def precompile(flags: list[str], output: Path) -> list[str]:
    """Returns the flags that load the result, whatever other flags a source has."""
    options = ["--system-header-prefix=tenon/", "-fpch-instantiate-templates", "-w"]
    options += ["-Xclang", "-skip-function-bodies"]
    subprocess.run([COMPILER, *flags, *options, LIBRARY, "-o", output], check=True)
    return ["-include-pch", str(output), "-Xclang", "-fno-validate-pch"]


def check(source: str, flags: list[str], shortcut: list[str]) -> bool:
    """A check may be misled by the shortcut, so only a run without it can fail a source."""
    start = time.monotonic()
    verdict = "passed"
    if not shortcut or tidy(source, flags + shortcut).returncode != 0:
        result = tidy(source, flags)
        verdict = "passed with headers" if result.returncode == 0 else f"FAILED\n{result.stdout}"
    print(f"{time.monotonic() - start:4.0f} s  {os.path.relpath(source)} {verdict}", flush=True)
    return verdict.startswith("passed")


def main(build: Path, chosen: list[str]) -> int:
    flags = flags_by_source(build)
    join_library(build, flags)
    whole = [next(s for s in flags if s.endswith(name)) for name in CHECKED_WITH_HEADERS]
    shortcut = precompile(flags[whole[0]], build / "library.pch")
    flags[POLICY] = [*flags[whole[1]], f"-I{ROOT / '.ci/stand_ins'}"]
    for source in [*CONSUMERS, *chosen]:
        flags.setdefault(source, flags[whole[1]])
    flags[whole[0]] = [*flags[whole[0]], "-include", str(LIBRARY)]

    def run(source: str) -> bool:
        return check(source, flags[source], [] if source in whole else shortcut)

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passed = list(pool.map(run, sorted(chosen or flags, key=lambda s: s not in whole)))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    sys.exit(main(Path(sys.argv[1]), [os.path.abspath(source) for source in sys.argv[2:]]))
