"""Installs `typednn.pth`, for which `pyproject.toml` has no setting."""

from setuptools import setup
from setuptools.command.build_py import build_py


class WithPathFile(build_py):
    def run(self):
        super().run()
        folder = self.get_finalized_command("install").install_lib if self.editable_mode else self.build_lib
        self.copy_file("typednn/testing/_startup/typednn.pth", folder)


setup(cmdclass={"build_py": WithPathFile})
