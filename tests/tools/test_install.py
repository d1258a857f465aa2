"""The installed package and the GPU bundle work away from the tree."""

import os
import re
import shutil
import subprocess

import pytest
from range_server import RangeServer
from support import BUILD, ROOT

pytestmark = pytest.mark.slow


def output(*command, **options):
    return subprocess.check_output(command, text=True, **options)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    output("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


def check_training(log):
    figures = re.findall(r"loss ([\d.]+), training accuracy ([\d.]+)", log)
    assert float(figures[-1][0]) < float(figures[0][0]) / 3 and float(figures[-1][1]) > 0.9


def test_the_example_builds_with_cmake_and_learns(prefix, tmp_path):
    source = shutil.copytree(ROOT / "examples" / "c", tmp_path / "source")
    output("cmake", "-S", source, "-B", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    output("cmake", "--build", tmp_path / "build")
    output(prefix / "bin" / "collate-convert", ROOT / "data" / "sample.tsv", "-o", tmp_path / "d")
    check_training(output(tmp_path / "build" / "train-digits", tmp_path / "d"))


def test_the_example_builds_with_pkg_config(prefix, sample, tmp_path):
    (found,) = prefix.glob("**/collate.pc")
    env = os.environ | {"PKG_CONFIG_PATH": str(found.parent)}
    flags = output("pkg-config", "--cflags", "--libs", "collate", env=env).split()
    source = ROOT / "examples" / "c" / "train_digits.c"
    strict = ["-std=c99", "-O2", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]
    output("cc", *strict, source, *flags, "-lm", "-o", tmp_path / "train")
    check_training(output(tmp_path / "train", sample, env={"LD_LIBRARY_PATH": found.parent.parent}))


def test_the_installed_commands_find_the_plug_ins_for_codecs_and_http(prefix, tmp_path):
    clip = ROOT / "data" / "sample" / "0_gb_0.flac"
    output(prefix / "bin" / "collate-convert", clip, "--codec=flac", "-o", tmp_path / "flac")
    dump = [prefix / "bin" / "collate-inspect", "dump", "--values", "--device=cpu"]
    with RangeServer(tmp_path) as server:
        fetched = output(*dump, f"{server.url}/flac", env={"XDG_CACHE_HOME": tmp_path / "cache"})
    assert "audio" in fetched and fetched == output(*dump, tmp_path / "flac")


def test_the_library_exports_its_header_and_nothing_else(prefix):
    (library,) = prefix.glob("**/libcollate.so.0")
    exported = set(output("nm", "-D", "--defined-only", "--format=just-symbols", library).split())
    header = re.sub(r"/\*.*?\*/", "", (prefix / "include" / "collate.h").read_text(), flags=re.S)
    private = {"collate_private_writer", "collate_private_report_indexing"}  # for our own plug-ins
    assert exported == set(re.findall(r"\b(collate_\w+)\(", header)) | private
    assert not re.search("cuda|nccl|mpi", output("ldd", library))


def test_the_gpu_bundle_brings_its_libraries(tmp_path):
    if not (BUILD / "lib" / "libcollate-cuda.so").exists():
        pytest.skip("built without the CUDA toolkit")
    output(ROOT / "bench" / "gpu-bundle", tmp_path, env=os.environ | {"COLLATE_BUILD": str(BUILD)})
    bundle = (tmp_path / "gpu-bundle").rename(tmp_path / "moved")
    for program in (bundle / "bin").iterdir():
        found = re.findall(r"(\S+) => (\S+)", output("ldd", program))
        outside = {name.split(".")[0] for name, path in found if not path.startswith(str(bundle))}
        assert outside <= {"libc", "libm", "libresolv", "libanl", "libstdc++", "libgcc_s"}
    output(bundle / "bin" / "collate-gpu-tests", "--filter", "pad/plain*")
    linked = re.findall(r"(\S+) => (\S+)", output("ldd", bundle / "lib" / "libcollate-codecs.so"))
    assert {name for name, path in linked if not path.startswith(str(bundle))} <= {
        "libc.so.6",
        "libm.so.6",
    }

    env = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    assert subprocess.run([bundle / "run", tmp_path / "report"], env=env).returncode == 1
    assert "nothing was tested" in (tmp_path / "report").read_text()
