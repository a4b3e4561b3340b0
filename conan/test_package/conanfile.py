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

    def build(self) -> None:
        cmake = CMake(self)
        cmake.configure()
        cmake.build()

    def test(self) -> None:
        if can_run(self):
            for name in ("consumer", "consumer_compiled"):
                program = Path(self.build_folder, self.cpp.build.bindir, name)
                self.run(f'"{program}"', env="conanrun")
