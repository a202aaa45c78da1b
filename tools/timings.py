"""How long each notebook runs. `make timings` stores the last test run's times, for those who have run no tests."""

import json
from functools import cache
from pathlib import Path
from xml.etree import ElementTree

ROOT = Path(__file__).parents[1]
TIMINGS = ROOT / "results" / "timings.json"


def duration(seconds):
    if seconds < 25:
        return "under half a minute"
    return "about a minute" if seconds < 90 else f"about {round(seconds / 60)} minutes"


@cache
def timings():
    "Each notebook's seconds: as committed, or as in this clone's own test runs where it has any."
    found = json.loads(TIMINGS.read_text()) if TIMINGS.exists() else {}
    kinds = {"test_notebook": "quick", "test_whole_notebook": "whole"}
    for report in sorted(ROOT.glob(".venv/tests-*.xml"), key=lambda path: path.stat().st_mtime):
        for case in ElementTree.parse(report).iter("testcase"):
            test, _, name = case.get("name", "").rstrip("]").partition("[")
            if test in kinds and not any(child.tag in ("failure", "error", "skipped") for child in case):
                found.setdefault(name, {})[kinds[test]] = max(1, round(float(case.get("time"))))
    return found


def running_time(name):
    times = timings().get(name)
    if not times:
        return "Its running time has not been recorded yet."
    quick, whole = (duration(times.get(kind) or max(times.values())) for kind in ("quick", "whole"))
    if quick == whole or times["whole"] < times["quick"]:
        return f"Runs in {quick} on one core."
    return f"Runs in {whole} on one core, or {quick} without its slow cells and the large data sets."


if __name__ == "__main__":
    current = {name: times for name, times in sorted(timings().items()) if (ROOT / "nbs" / name).exists()}
    lines = [f" {json.dumps(name)}: {json.dumps(times)}" for name, times in current.items()]
    TIMINGS.write_text("{\n" + ",\n".join(lines) + "\n}\n")
