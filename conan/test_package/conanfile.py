"""Builds and runs a program against the package."""

from pathlib import Path

from conan import ConanFile
from conan.tools.build import can_run
from conan.tools.cmake import CMake, CMakeToolchain, cmake_layout


class TenonTest(ConanFile):
    settings = ("os", "arch", "compiler", "build_type")
    generators = "CMakeDeps"

    def requirements(self) -> None:
        self.requires(self.tested_reference_str)

    def layout(self) -> None:
        cmake_layout(self, build_folder="../../build/conan")

    def generate(self) -> None:
        toolchain = CMakeToolchain(self)
        toolchain.user_presets_path = False
        if self.dependencies["tenon"].options.with_opencl:
            toolchain.cache_variables["DEVICES"] = "opencl"
        toolchain.generate()

    def programs(self) -> list[str]:
        tests_compiled = self.conf.get("user.tenon:test_compiled", default=True, check_type=bool)
        return ["consumer", "consumer_compiled"] if tests_compiled else ["consumer"]

    def build(self) -> None:
        cmake = CMake(self)
        cmake.configure()
        cmake.build(target=self.programs())

    def test(self) -> None:
        if can_run(self):
            for name in self.programs():
                program = Path(self.build_folder, self.cpp.build.bindir, name)
                self.run(f'"{program}"', env="conanrun")
