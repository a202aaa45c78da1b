"""Puts Quarto in the virtual environment. nbdev's own installer needs root, and takes whichever version is newest."""

import shlex
import shutil
import subprocess
import sys
from pathlib import Path

BIN = Path(sys.executable).parent
QUARTO_VERSION = "1.9"
# What activating the environment would do. conda-forge's script misplaces the fast HTML parser, so it is named again.
LAUNCHER = """#!/bin/sh
export CONDA_PREFIX={prefix}
for script in "$CONDA_PREFIX"/etc/conda/activate.d/*.sh; do . "$script"; done
export QUARTO_DENO_DOM="$DENO_DOM_PLUGIN"
exec "$CONDA_PREFIX/bin/quarto" "$@"
"""


def fetch_quarto():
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


if __name__ == "__main__" and not shutil.which("quarto"):
    fetch_quarto()
