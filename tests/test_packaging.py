import ast
import os
import re
import shutil
import signal
import subprocess
import sys
from importlib.metadata import distributions, packages_distributions
from pathlib import Path

import pytest
import urllib3

import mmpretrain_ipe
from mmpretrain_ipe.apis.configs import load_config

SOURCES = ("setup.py", "pyproject.toml", "MANIFEST.in", "README.md", "LICENSE", "model-index.yml")
INSTALL = (
    "-m",
    "pip",
    "install",
    "--no-deps",
    "--no-index",
    "--no-build-isolation",
    "--no-compile",
)


def run(*command, **options):
    result = subprocess.run([*map(str, command)], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def contents(folder):
    files = (path for path in folder.rglob("*") if "__pycache__" not in path.parts)
    return {str(path.relative_to(folder)): path.stat().st_size for path in files if path.is_file()}


def normalized(name):
    return re.sub(r"[-_.]+", "-", name).lower()


def imported_modules(package):
    for path in package.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module.partition(".")[0]


def test_every_way_to_install_carries_all_files_and_runs_elsewhere(root, tiny, tmp_path):
    source, wheel, cloned = tmp_path / "source", tmp_path / "wheel", tmp_path / "cloned"
    for name in ("mmpretrain_ipe", "configs"):
        shutil.copytree(root / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in (*SOURCES, ".gitignore"):
        shutil.copy(root / name, source)
    wanted = contents(source / "mmpretrain_ipe")
    wanted |= {f"configs/{name}": size for name, size in contents(source / "configs").items()}
    wanted["model-index.yml"] = (source / "model-index.yml").stat().st_size
    assert "preference/language/reader.safetensors" in wanted

    git = ("git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.org")
    run(*git, "init")
    run(*git, "add", ".")
    run(*git, "-c", "commit.gpgsign=false", "commit", "-m", "Add everything")
    run(sys.executable, *INSTALL, "--target", cloned, f"git+{source.as_uri()}")
    assert contents(cloned / "mmpretrain_ipe") == wanted
    # This builds an sdist, and the wheel from that sdist.
    run(sys.executable, "-m", "build", "--no-isolation", source)
    run(sys.executable, *INSTALL, "--target", wheel, *source.glob("dist/*.whl"))
    assert contents(wheel / "mmpretrain_ipe") == wanted

    (installed,) = distributions(path=[str(wheel)])
    assert installed.version == mmpretrain_ipe.__version__
    required = {
        normalized(re.match(r"[\w.-]+", line)[0]) for line in installed.requires if ";" not in line
    }
    providers = packages_distributions()
    modules = set(imported_modules(wheel)) - sys.stdlib_module_names - {"mmpretrain_ipe"}
    assert not [m for m in modules if required.isdisjoint(map(normalized, providers[m]))]

    # Only the installed copy says this, so the checkout cannot have stood in for it.
    with (wheel / "mmpretrain_ipe/configs/_base_/default_runtime.py").open("a") as config:
        config.write("randomness = dict(seed=77)\n")
    path = os.pathsep.join([str(wheel), *filter(None, [os.environ.get("PYTHONPATH")])])
    command = (wheel / "bin/mmpretrain-ipe", "train", "ipe/resnet20_digitslt", *tiny.flags)
    assert "seed 77" in run(*command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": path})
    assert (tmp_path / "work_dirs/resnet20_digitslt/metrics.json").is_file()

    command = (command[0], "serve", "work_dirs/resnet20_digitslt", "--port", "0")
    options = dict(cwd=tmp_path, env=os.environ | {"PYTHONPATH": path}, text=True)
    # A shell's background job ignores Ctrl-C, and the server would inherit that.
    options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, stdout=subprocess.PIPE, **options) as server:
        try:
            ready = next(line for line in server.stdout if line.startswith("Serving"))
            url = re.search(r"http://127\.0\.0\.1:\d+/", ready)[0]
            assert b"Say what matters" in urllib3.request("GET", url).data
            assert urllib3.request("GET", f"{url}page/pictures/0").status == 200
        finally:
            server.send_signal(signal.SIGINT)
    assert server.returncode == 130


@pytest.mark.parametrize("installed", ["mmcv", "mmcv-lite"])
def test_an_installed_mmcv_is_not_written_over(root, tmp_path, installed):
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    (packages,) = tmp_path.glob("venv/lib/*/site-packages")
    record = packages / f"{installed.replace('-', '_')}-2.1.0.dist-info"
    record.mkdir()
    (record / "METADATA").write_text(f"Name: {installed}\nVersion: 2.1.0\n")
    # As in pip's isolated build, the environment's packages are not on sys.path.
    program = (
        "import runpy, sys; from unittest.mock import MagicMock\n"
        f"sys.path.remove({str(packages)!r})\n"
        "tools = sys.modules['setuptools'] = MagicMock()\n"
        "sys.modules['setuptools.command.build_py'] = tools\n"
        f"runpy.run_path({str(root / 'setup.py')!r})\n"
        "print(*tools.setup.call_args.kwargs['install_requires'])"
    )
    required = run(tmp_path / "venv/bin/python", "-I", "-c", program).split()
    assert [line.partition(">")[0] for line in required if "mmcv" in line] == [installed]


@pytest.mark.parametrize("name", ["ipe/resnet20_digitslt.py", "ipe/resnet20_digitslt"])
def test_a_config_anywhere_inherits_a_shipped_one(digits_config, tmp_path, name):
    mine = tmp_path / "mine.py"
    mine.write_text(f"_base_ = 'mmpretrain_ipe::{name}'\ntrain_cfg = dict(max_epochs=3)\n")
    shipped = load_config(digits_config, work_dir=Path("w"), options={"train_cfg.max_epochs": 3})
    assert load_config(mine, work_dir=Path("w")).to_dict() == shipped.to_dict()


def test_a_missing_shipped_base_is_named(refused, tmp_path):
    (tmp_path / "mine.py").write_text("_base_ = 'mmpretrain_ipe::ipe/nothing.py'\n")
    assert "nothing.py" in refused("train", tmp_path / "mine.py")
