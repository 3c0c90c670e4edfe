"""The two versions of vitalgate that are compared: this working tree, and the first release."""

import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
BUILD = ROOT / "build"
_FIRST_RELEASE = "247900f"


class Version(NamedTuple):
    name: str
    programs: Path
    """The folder that has its `python` and `vitalgate`."""


CURRENT = Version("vitalgate", Path(sys.executable).parent)


def first_release() -> Version:
    """Give the first release, which is installed from git's history on first use, with the libraries that it pinned."""
    tree = BUILD / f"{_FIRST_RELEASE}-source"
    if not tree.exists():
        archive = subprocess.check_output(["git", "archive", f"--prefix={tree.name}/", _FIRST_RELEASE], cwd=ROOT)
        BUILD.mkdir(exist_ok=True)
        subprocess.run(["tar", "--extract"], input=archive, cwd=BUILD, check=True)
    pins = tree / "requirements" / "runtime.txt"
    return Version(_FIRST_RELEASE, install(_FIRST_RELEASE, "--constraint", str(pins), str(tree)))


def both_versions() -> tuple[Version, Version]:
    return first_release(), CURRENT


def install(name: str, *pip_arguments: str) -> Path:
    """Install a program into its own virtual environment under build/, once, and give the folder of its commands."""
    programs, finished = BUILD / name / "bin", BUILD / name / ".installed"
    if not finished.exists():
        subprocess.run([sys.executable, "-m", "venv", BUILD / name], check=True)
        pip = [str(programs / "pip"), "install", "--quiet", "--disable-pip-version-check"]
        subprocess.run([*pip, *pip_arguments], check=True)
        finished.touch()
    return programs
