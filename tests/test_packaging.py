"""Installing outside the checkout."""

import json
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
SHIPPED = ["dhpctl", "service", "plant_sim", "clients", "config"]
SUFFIXES = ".py", ".yaml", ".typed", ".css", ".html", ".jinja", ".js"
PIP = [sys.executable, "-m", "pip", "--quiet"]
OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation"]


def call(*arguments, **options):
    return subprocess.run(
        list(map(str, arguments)), check=True, stdout=subprocess.PIPE, **options
    ).stdout


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """The working tree, as a git repository of its own."""
    copy = tmp_path_factory.mktemp("source")
    for name in SHIPPED:
        shutil.copytree(
            ROOT / name,
            copy / name,
            symlinks=True,
            ignore=shutil.ignore_patterns("__pycache__", "node_modules"),
        )
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, copy)
    for step in (["init"], ["add", "."], ["commit", "--message=copy"]):
        call("git", "-c", "user.name=test", "-c", "user.email=test@example.com", *step, cwd=copy)
    return copy


def wheel(source, folder):
    call(*PIP, "wheel", *OFFLINE, "--wheel-dir", folder, source)
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_every_module_and_scenario_under_one_name(source, tmp_path):
    packed = {
        name
        for name in zipfile.ZipFile(wheel(source, tmp_path)).namelist()
        if "dist-info" not in name
    }
    files = (path.relative_to(ROOT) for name in SHIPPED for path in (ROOT / name).rglob("*"))
    wanted = {
        f"dhpctl/{str(path).removeprefix('dhpctl/')}"
        for path in files
        if path.suffix in SUFFIXES and "node" not in path.parts
    }
    assert packed == wanted


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_an_installed_copy_holds_the_pole(source, tmp_path, route):
    # Kernels are cached by their sources' path and contents, so only the first copy compiles them.
    home = tmp_path.parent / "home"
    call(sys.executable, "-m", "venv", "--clear", "--without-pip", home)
    # The dependencies are borrowed; a folder named this way brings no editable installs along.
    (next(home.glob("lib/*/site-packages")) / "borrowed.pth").write_text(
        sysconfig.get_path("purelib")
    )
    target = wheel(source, tmp_path) if route == "wheel" else f"git+file://{source}"
    call(home / "bin" / "python", *PIP[1:], "install", "--ignore-installed", *OFFLINE, target)
    found = call(
        home / "bin" / "python", "-c", "import dhpctl.service as s; print(s.__file__)", cwd=tmp_path
    )
    assert found.decode().startswith(str(home))
    assert json.loads(call(home / "bin" / "dhpctl", "run", "--json", cwd=tmp_path))["failures"] == 0
