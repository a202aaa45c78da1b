"""Builds the site and the README. The Makefile's `docs`, `preview`, `readme` and `timings` call it."""

import argparse
import json
import os
import shlex
import shutil
import subprocess
import sys
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pages
from fastcore.nbio import write_nb
from nbdev.quarto_render import render_quarto
from pages import NBS, ROOT, TIMINGS

STAGE, SITE, BIN = ROOT / "_proc", ROOT / "_docs", Path(sys.executable).parent
QUARTO_VERSION = "1.9"
# What activating the environment would do. conda-forge's script misplaces the fast HTML parser, so it is named again.
LAUNCHER = """#!/bin/sh
export CONDA_PREFIX={prefix}
for script in "$CONDA_PREFIX"/etc/conda/activate.d/*.sh; do . "$script"; done
export QUARTO_DENO_DOM="$DENO_DOM_PLUGIN"
exec "$CONDA_PREFIX/bin/quarto" "$@"
"""


def fetch_quarto():
    "Put Quarto in the virtual environment, unless it is on the PATH already."
    os.environ["PATH"] = f"{BIN}{os.pathsep}{os.environ['PATH']}"
    if shutil.which("quarto"):
        return
    conda = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    print(f"Fetching Quarto from {'conda-forge' if conda else 'PyPI'}", file=sys.stderr)
    prefix = BIN.parent / "quarto"
    if conda:
        command = [conda, "create", "-q", "-y", "-p", prefix, "--override-channels", "-c", "conda-forge"]
        command.append(f"quarto={QUARTO_VERSION}")
    else:
        command = [sys.executable, "-m", "pip", "install", "--quiet", f"quarto-cli=={QUARTO_VERSION}.*"]
    if subprocess.run(command).returncode:
        sys.exit("Quarto could not be fetched. Install it from https://quarto.org and put it on the PATH.")
    if conda:
        (BIN / "quarto").write_text(LAUNCHER.format(prefix=shlex.quote(str(prefix))))
        (BIN / "quarto").chmod(0o755)


def build(only, jobs):
    "Render the site into `_docs/`, or just the pages whose paths start with one of `only`."
    fetch_quarto()
    shutil.rmtree(STAGE, ignore_errors=True)
    shutil.copytree(NBS, STAGE, ignore=shutil.ignore_patterns("*.ipynb", ".*", "runs", "__pycache__"))
    names = [name for name in pages.notebooks() if name.startswith(tuple(only) or "")]
    if not names:
        sys.exit(f"No notebook's path under nbs/ starts with {' or '.join(only)}.")
    for name in pages.notebooks():
        write_nb(pages.page(name), STAGE / name)
    if only:
        if SITE.exists():
            shutil.copytree(SITE, STAGE / SITE.name)
        subprocess.run(["quarto", "render", *names, "--quiet"], cwd=STAGE, check=True)
    else:
        render_quarto(STAGE, STAGE / SITE.name, n_workers=jobs)
    shutil.rmtree(SITE, ignore_errors=True)
    shutil.move(STAGE / SITE.name, SITE)
    print(f"The site is in {SITE.name}/. `make preview` serves it.")


def preview(port):
    with ThreadingHTTPServer(("127.0.0.1", port), partial(SimpleHTTPRequestHandler, directory=SITE)) as server:
        print(f"Serving http://127.0.0.1:{server.server_port}/ until Ctrl-C.", flush=True)
        try:
            server.serve_forever()
        except KeyboardInterrupt:
            print()


def readme():
    files = pages.readme()
    shutil.rmtree(ROOT / "index_files", ignore_errors=True)
    for path, content in files.items():
        (ROOT / path).parent.mkdir(exist_ok=True)
        (ROOT / path).write_bytes(content)


def timings():
    "Keep the last test run's timings, for the builds of those who have run no tests."
    found = pages.timings()
    lines = [f" {json.dumps(name)}: {json.dumps(found[name])}" for name in pages.notebooks() if name in found]
    TIMINGS.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    parsers = {task: commands.add_parser(task.__name__) for task in (build, preview, readme, timings)}
    for task, subparser in parsers.items():
        subparser.set_defaults(task=task)
    parsers[build].add_argument("only", nargs="*")
    # Parallel workers read the whole project again for each page, so two of them gain little over one.
    parsers[build].add_argument("--jobs", type=int, default=min((os.cpu_count() or 1) // 2, 8))
    parsers[preview].add_argument("--port", type=int, default=8000)
    options = vars(parser.parse_args())
    os.chdir(ROOT)
    options.pop("task")(**options)


if __name__ == "__main__":
    main()
