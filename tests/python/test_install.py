"""The three ways to install, each into a fresh environment, with source and build folder gone."""

import json
import re
import shutil
import subprocess
import sys

import pytest
from python_support import run_program
from support import ROOT

# What the manylinux policy lets a wheel take from the machine, of those that we reach.
SYSTEM_LIBRARY = re.compile(r"(ld-linux.*|lib(c|m|dl|rt|z|pthread|resolv|gcc_s|stdc\+\+))\.so")

USE = """
import json, pathlib, sys
import libcollate
libcollate.write([{"audio": [0.5, -0.5], "label": 3}], "data", sample_rate=8000)
[batch] = libcollate.Loader("data")
assert type(batch["audio"]).__module__ == "numpy" and batch["audio"].tolist() == [[0.5, -0.5]]
import soundfile
soundfile.write("clip.wav", batch["audio"][0], 8000)
print(json.dumps([str(pathlib.Path(libcollate.__file__).parent), libcollate.__version__]))
"""


@pytest.fixture(autouse=True)
def quick_isolated_builds(package_on_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH")
    # These tests are about where files go. Optimising, and each GPU architecture, costs time.
    flags = "-DCMAKE_CUDA_ARCHITECTURES=75-virtual -DCMAKE_C_FLAGS_RELEASE=-O0"
    monkeypatch.setenv("CMAKE_ARGS", flags)


@pytest.fixture
def source(tmp_path):
    """A repository of the working tree, with its uncommitted changes."""
    if not (ROOT / ".git").exists():
        pytest.skip("the source is not a git checkout")
    copy = tmp_path / "source"
    names = run_program("git", "ls-files", "-z", "-co", "--exclude-standard", cwd=ROOT)
    for name in filter(lambda name: (ROOT / name).is_file(), names.split("\0")):
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, copy / name)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (["init"], ["add", "."], [*author, "commit", "--no-gpg-sign", "-m", "Copy"]):
        run_program("git", *command, cwd=copy)
    return copy


def install_and_use(requirement, source):
    """Returns the installed package's folder."""
    home = source.parent
    programs = home / "env" / "bin"
    run_program(sys.executable, "-m", "venv", "--without-pip", home / "env")
    pip = [sys.executable, "-m", "pip", "--python", programs / "python"]
    run_program(*pip, "install", "--no-compile", requirement, cwd=source)
    shutil.rmtree(source)

    folder, version = json.loads(run_program(programs / "python", "-c", USE, cwd=home))
    package = home / folder
    assert package.is_relative_to(home / "env")
    assert (package / "py.typed").exists()
    assert (package / "lib" / "libcollate-cuda.so").exists() or not shutil.which("nvcc")

    run_program(programs / "collate-convert", "clip.wav", "-o", "converted", cwd=home)
    run_program(programs / "collate-inspect", "verify", "converted", cwd=home)
    assert version in run_program(programs / "collate-bench", "--version")
    assert subprocess.run([programs / "collate-inspect", "--wrong"]).returncode == 2
    return package


def test_pip_installs_a_checkout(source):
    assert (install_and_use(".", source) / "_native.abi3.so").exists()


def test_pip_installs_from_git(source):
    assert (install_and_use(f"git+file://{source}", source) / "_native.abi3.so").exists()


def test_the_wheel_needs_none_of_our_system_libraries(source):
    wheel = run_program(source / "tools" / "wheel", env={"PYTHON": sys.executable}).strip()
    assert "-cp310-abi3-manylinux" in wheel
    package = install_and_use(wheel, source)
    for binary in [*package.rglob("*.so"), *package.glob("bin/*")]:
        for name, path in re.findall(r"(\S+) => (.*)", run_program("ldd", binary)):
            is_bundled = path.startswith(str(package.parent))
            assert is_bundled or SYSTEM_LIBRARY.match(name), f"{binary.name} needs {name}: {path}"
