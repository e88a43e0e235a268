"""Runs the commands of docs/steering.md, on the files that it shows."""

import re
import shlex
import shutil

from tctest import paths
from tctest.tools import call


def test_steering_guide(tmp_path, monkeypatch):
    guide = (paths.ROOT / "docs/steering.md").read_text()
    blocks = re.findall(r"^```(\w+)\n(.*?)^```", guide, re.DOTALL | re.MULTILINE)
    for _, text in blocks:
        if named := re.match(r"// (\S+\.\w+)\n", text):
            (tmp_path / named[1]).write_text(text)
    shutil.copy(paths.ROOT / "docs/examples/count_ops.c", tmp_path)
    monkeypatch.setenv("CPATH", str(paths.ROOT / "lib/include"))
    commands = [text for language, text in blocks if language == "sh"]
    assert len(commands) >= 6
    for text in commands:
        call(
            "bash", "-euo", "pipefail", "-c", f"cd {shlex.quote(str(tmp_path))}\n{text}"
        )
