"""The package installs from a wheel, an sdist and a git URL, and works away from the checkout."""

import os
import re
import shutil
import site
import socket
import stat
import subprocess
import sys
import zipfile
from configparser import ConfigParser
from importlib.metadata import version
from pathlib import Path

import nbformat
import pytest

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[1]
COMPARE = ["compare", "iris", "--seeds", "2", "--epochs", "3", "--jobs", "1", "--out", "out"]
OFFLINE = ["--no-index", "--no-build-isolation"]


def run(*command, status=0, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=900, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def environment(folder):
    "A new virtual environment's `bin`. It borrows all of this one's packages but ours."
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    (own,) = folder.glob("lib/*/site-packages")
    for item in (item for packages in site.getsitepackages() for item in Path(packages).glob("*")):
        is_ours = "benford_research" in item.name or item.name == "__pycache__"
        if not is_ours and not (own / item.name).exists():
            (own / item.name).symlink_to(item)
    run(folder / "bin/python", "-c", "import benford_research", status=1, cwd=folder)
    return folder / "bin"


def install(source, folder):
    "pip also checks here that the borrowed packages meet our requirements."
    programs = environment(folder)
    run(programs / "python", "-m", "pip", "install", *OFFLINE, source, cwd=folder)
    where = run(programs / "python", "-c", "import benford_research as br; print(br.__file__)", cwd=folder)
    assert where.startswith(str(folder))
    return programs


@pytest.fixture(scope="session")
def clone(tmp_path_factory):
    "The working tree's files, as a repository of their own."
    if not (shutil.which("git") and (ROOT / ".git").exists()):
        pytest.skip("this needs git, and a checkout")
    folder = tmp_path_factory.mktemp("clone")
    names = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).split("\0")
    for name in (name for name in names if (ROOT / name).is_file()):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    identity = ["-c", "user.name=test", "-c", "user.email=", "-c", "commit.gpgsign=false"]
    for step in (["init"], ["add", "."], [*identity, "commit", "-m", "Copy"]):
        run("git", *step, cwd=folder)
    return folder


@pytest.fixture(scope="session")
def built(clone, tmp_path_factory):
    "The sdist, and the wheel that is built from it."
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, clone, cwd=folder)
    return {"sdist": next(folder.glob("*.tar.gz")), "wheel": next(folder.glob("*.whl"))}


def test_wheel_holds_the_whole_package_and_nothing_else(built):
    names = {name for name in zipfile.ZipFile(built["wheel"]).namelist() if ".dist-info/" not in name}
    modules = {path.relative_to(ROOT).as_posix() for path in (ROOT / "benford_research").rglob("*.py")}
    assert names == modules | {"benford_research/py.typed"}


@pytest.mark.parametrize("kind", ["sdist", "git"])
def test_compare_runs(kind, built, clone, tmp_path):
    programs = install(f"git+{clone.as_uri()}" if kind == "git" else built[kind], tmp_path / "venv")
    assert "verdict" in run(programs / "benford", *COMPARE, "--methods", "mixup", cwd=tmp_path)
    assert (tmp_path / "out/report.html").exists()


def test_editable_install_lets_nbdev_find_its_hooks(clone, tmp_path):
    python = environment(tmp_path / "venv") / "python"
    copy = shutil.copytree(clone, tmp_path / "copy", ignore=shutil.ignore_patterns(".git"))
    run(python, "-m", "pip", "install", *OFFLINE, "--editable", copy, cwd=tmp_path)
    assert run(python, "-c", "import tools.pages; print(tools.pages.ROOT)", cwd=tmp_path).strip() == str(copy)


def files(folder):
    "Each file's time of change. Links to the borrowed packages are not followed."
    paths = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
    return {path.relative_to(folder).as_posix(): path.lstat().st_mtime_ns for path in paths}


@pytest.mark.parametrize("cache", ["writable", "read-only"])
def test_read_only_wheel_writes_only_to_out_and_the_cache(cache, built, tmp_path):
    programs = install(built["wheel"], tmp_path / "venv")
    (package,) = programs.parent.glob("lib/*/site-packages/benford_research")
    # Permissions do not stop root, but nobody can write in a __pycache__ that is a file.
    folders = [package.parent, *(path.parent for path in package.rglob("__init__.py"))]
    for folder in folders:
        shutil.rmtree(folder / "__pycache__", ignore_errors=True)
        (folder / "__pycache__").touch()
        folder.chmod(stat.S_IRUSR | stat.S_IXUSR)
    for name in ("home", "here", "temporary"):
        (tmp_path / name).mkdir()
    if cache == "read-only":
        (tmp_path / "home/.cache").touch()
    env = {
        "PATH": os.environ["PATH"],
        "HOME": tmp_path / "home",
        "TMPDIR": tmp_path / "temporary",
        "OMP_NUM_THREADS": "1",
    }

    before = files(tmp_path)
    try:
        said = run(programs / "benford", *COMPARE, "--methods", "benford", cwd=tmp_path / "here", env=env)
    finally:
        for folder in folders:
            folder.chmod(stat.S_IRWXU)
    written = [name for name, changed in files(tmp_path).items() if before.get(name) != changed]
    assert "verdict" in said and "here/out/report.html" in written
    assert not [name for name in written if not name.startswith(("here/out/", "home/.cache/"))]
    assert any(name.endswith(".nbi") for name in written) == (cache == "writable"), "numba keeps its code in the cache"


# For each extra: its modules, and something that needs them.
EXTRAS = {
    "timm": (["timm"], ["compare", "digits", "--model", "timm:name=resnet18"]),
    "audio": (["transformers"], ["compare", "clips", "--model", "wav2vec2"]),
    "hub": (["huggingface_hub"], ["audit", "owner/name"]),
    "excel": (["openpyxl"], ["compare", "table.xlsx"]),
    "parquet": (["pyarrow"], ["compare", "table.parquet"]),
    "cluster": (["distributed", "dask"], ["compare", "iris", "--cluster", "{address}"]),
    "bench": (["benford", "benfordslaw"], ["bench", "--quick", "--groups", "digits", "--json"]),
}


def test_each_missing_extra_says_what_to_install(built, tmp_path):
    settings = ConfigParser()
    settings.read(ROOT / "settings.ini", encoding="utf-8")
    assert set(settings["extras"]) == {*EXTRAS, "dev"}
    import numpy as np
    import pandas as pd
    import soundfile

    for i, noise in enumerate(np.random.default_rng(0).uniform(-1, 1, (20, 4000))):
        (tmp_path / f"clips/{i % 2}").mkdir(parents=True, exist_ok=True)
        soundfile.write(tmp_path / f"clips/{i % 2}/{i}.wav", noise, 8000)
    table = pd.read_csv(ROOT / "tests/samples/flowers.csv")
    table.to_excel(tmp_path / "table.xlsx")
    table.to_parquet(tmp_path / "table.parquet")
    programs = install(built["wheel"], tmp_path / "venv")
    tools = ["nbdev", "pytest", "lightning"]
    for module in tools + [module for modules, _ in EXTRAS.values() for module in modules]:
        for link in programs.parent.glob(f"lib/*/site-packages/{module}"):
            link.unlink()

    env = os.environ | {"HF_HUB_OFFLINE": "1"}
    with socket.create_server(("127.0.0.1", 0)) as scheduler:
        for extra, (_, arguments) in EXTRAS.items():
            words = [word.format(address=f"tcp://127.0.0.1:{scheduler.getsockname()[1]}") for word in arguments]
            status = 0 if extra == "bench" else 2  # the benchmark goes on without a missing peer
            said = run(programs / "benford", *words, status=status, cwd=tmp_path, env=env)
            assert f".[{extra}]" in said and "Traceback" not in said
    assert "verdict" in run(programs / "benford", *COMPARE, "--methods", "mixup", cwd=tmp_path)


def test_hosted_jupyter_cell(clone, tmp_path):
    "The documented cell, as printed, with pip kept to the packages that are here."
    guide = "\n".join(cell.source for cell in nbformat.read(ROOT / "nbs/guides/cluster.ipynb", 4).cells)
    copy = shutil.copytree(clone, tmp_path / "copy", ignore=shutil.ignore_patterns(".git"))
    cell = re.search(r"```python\n(.*?)```", guide, re.DOTALL).group(1).replace("/content/benford_research", str(copy))
    check = (
        "import benford_research as br, importlib.metadata as m; print(br.__file__, m.version('torch'), os.getcwd())"
    )
    env = os.environ | {"PIP_NO_INDEX": "1", "PIP_NO_BUILD_ISOLATION": "0"}  # pip reads this 0 as "no isolation"
    said = run(environment(tmp_path / "venv") / "python", "-c", cell + check, cwd=tmp_path, env=env)
    assert f"{tmp_path}/venv/" in said and f" {version('torch')} {copy}/nbs/guides" in said
