import os
import re
import subprocess
from pathlib import Path

from tctest import paths


def test_benchmark_checks_and_reports_every_case():
    command = [*paths.PYTHON, Path(__file__).with_name("matmul.py")]
    flags = ["--shapes=33x17x40", "--threads=2", "--rounds=1"]
    folders = f"{paths.PYTHON_PACKAGES}:{paths.ROOT}/test"
    environment = {**os.environ, "PYTHONPATH": folders}
    report = subprocess.check_output([*command, *flags], env=environment, text=True)
    rows = re.findall(r"^\| 33x17x40 \| 2 \| (\S+) ((?:\| [\d.%]+ )+)\|$", report, re.M)
    assert [(weights, figures.count("|")) for weights, figures in rows] == [
        ("constant", 6),
        ("run-time", 6),
        ("constant", 3),
        ("run-time", 3),
    ]
    assert "geometric mean" in report
