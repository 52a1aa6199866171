"""Adds the start-up hook to the build. Everything else is in pyproject.toml."""

import shutil
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py

HOOK = "_efl_fairseq_startup"


class BuildWithHook(build_py):
    """Puts `plugin/patches/startup.py`, and a .pth file that runs it, at the top of site-packages.

    `fairseq-train` imports fairseq before it reads `--user-dir`, so the repairs that let fairseq
    import at all have to be in place when the interpreter starts.
    """

    def run(self) -> None:
        super().run()
        # An editable install ships nothing from build_lib.
        editable_root = self.get_finalized_command("install").install_lib
        root = Path(editable_root if self.editable_mode else self.build_lib)
        root.mkdir(parents=True, exist_ok=True)
        shutil.copyfile("efl_fairseq/plugin/patches/startup.py", root / f"{HOOK}.py")
        (root / f"{HOOK}.pth").write_text(f"import {HOOK}; {HOOK}.install()\n")


setup(cmdclass={"build_py": BuildWithHook})
