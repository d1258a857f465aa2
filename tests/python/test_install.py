"""pip and tools/wheel, each into a fresh environment, with source and build folder gone."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from python_support import run_program
from range_server import RangeServer
from support import ROOT

pytestmark = pytest.mark.slow

# What the manylinux policy lets a wheel take from the machine, of those that we reach.
SYSTEM_LIBRARY = re.compile(r"(ld-linux.*|lib(c|m|dl|rt|z|pthread|resolv|gcc_s|stdc\+\+))\.so")

USE = """
import json, pathlib, sys
import libcollate
libcollate.write([{"audio": [0.5, -0.5], "label": 3}], "data", sample_rate=8000)
[batch] = libcollate.Loader("data")
assert type(batch["audio"]).__module__ == "numpy" and batch["audio"].tolist() == [[0.5, -0.5]]
import wave
with wave.open("clip.wav", "wb") as clip:
    clip.setparams((1, 2, 8000, 2, "NONE", ""))
    clip.writeframes(bytes(4))
assert libcollate.convert("clip.wav", "called").written == 1
libcollate.write([{"audio": "clip.wav"}], "decoded", codec="flac")
assert libcollate.Dataset("decoded")[0]["audio"].tolist() == [0, 0]
assert len(libcollate.Dataset(sys.argv[1] + "/data")) == 1
print(json.dumps([str(pathlib.Path(libcollate.__file__).parent), libcollate.__version__]))
"""


@pytest.fixture
def oldest_cuda(monkeypatch):
    """Whether the builds use CUDA 12.0, which `tools/check --all` fetches."""
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
    toolkit = cache / "libcollate" / "cuda-12.0"
    if (toolkit / "complete").exists():
        monkeypatch.delenv("CUDACXX", raising=False)
        monkeypatch.setenv("CUDA_HOME", str(toolkit))
    return (toolkit / "complete").exists()


@pytest.fixture
def source(tmp_path, package_on_path, monkeypatch):
    """A copy of the files that git knows, whose builds share their objects."""
    if not (ROOT / ".git").exists():
        pytest.skip("the source is not a git checkout")
    copy = tmp_path / "source"
    names = run_program("git", "ls-files", "-z", "-co", "--exclude-standard", cwd=ROOT)
    for name in filter(lambda name: (ROOT / name).is_file(), names.split("\0")):
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, copy / name)
    monkeypatch.delenv("PYTHONPATH")
    monkeypatch.setenv("SKBUILD_BUILD_DIR", str(copy / "build"))
    # This is about where files go. Optimising, and each GPU architecture, costs time.
    flags = "-DCMAKE_CUDA_ARCHITECTURES=75-virtual -DCMAKE_C_FLAGS_RELEASE=-O0"
    monkeypatch.setenv("CMAKE_ARGS", f"{flags} -DCMAKE_CUDA_FLAGS_RELEASE=-Xcicc=-O0")
    monkeypatch.setenv("AUDITWHEEL_ZIP_COMPRESSION_LEVEL", "0")
    return copy


def install(requirement, home, source):
    run_program(sys.executable, "-m", "venv", "--without-pip", home / "env")
    pip = [sys.executable, "-m", "pip", "--python", home / "env" / "bin" / "python"]
    run_program(*pip, "install", "--no-compile", requirement, cwd=source, timeout=600)


def use(home):
    """Returns the installed package's folder."""
    programs = home / "env" / "bin"
    with RangeServer(home) as server:
        env = {"no_proxy": "*", "XDG_CACHE_HOME": str(home / "cache")}
        printed = run_program(programs / "python", "-c", USE, server.url, cwd=home, env=env)
    folder, version = json.loads(printed)
    package = home / folder
    assert package.is_relative_to(home / "env")
    assert (package / "py.typed").exists()
    assert (package / "lib" / "libcollate-cuda.so").exists() or not shutil.which("nvcc")

    run_program(programs / "collate-convert", "clip.wav", "-o", "converted", cwd=home)
    run_program(programs / "collate-inspect", "verify", "converted", cwd=home)
    assert version in run_program(programs / "collate-bench", "--version")
    assert subprocess.run([programs / "collate-inspect", "--wrong"]).returncode == 2
    return package


def test_a_checkout_and_its_wheel_install_and_work(source, oldest_cuda, tmp_path):
    wheel = run_program(source / "tools" / "wheel", env={"PYTHON": sys.executable}, timeout=600)
    assert "-cp310-abi3-manylinux" in wheel
    install(wheel.strip(), tmp_path / "wheel", source)
    install(".", tmp_path / "checkout", source)
    shutil.rmtree(source)
    assert (use(tmp_path / "checkout") / "_native.abi3.so").exists()

    package = use(tmp_path / "wheel")
    if oldest_cuda:  # whose cuFFT and driver it then asks for
        assert b"nvidia-cufft-cu12" in (package / "lib" / "libcollate-cuda.so").read_bytes()
    for binary in [*package.rglob("*.so"), *package.glob("bin/*")]:
        for name, path in re.findall(r"(\S+) => (.*)", run_program("ldd", binary)):
            is_bundled = path.startswith(str(package.parent))
            assert is_bundled or SYSTEM_LIBRARY.match(name), f"{binary.name} needs {name}: {path}"
