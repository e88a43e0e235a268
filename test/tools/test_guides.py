"""Runs the guides' commands. One that ends in `# fails` must exit with 1."""

import re

import pytest

from tctest import paths
from tctest.tools import call


@pytest.mark.parametrize("guide", ["debugging", "extending"])
def test_commands(guide, tmp_path):
    text = (paths.ROOT / f"docs/{guide}.md").read_text()
    script = "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL))
    assert script.count("tc-") > 5
    script = re.sub(r"(?m)^(.*?) *# fails$", r"s=0; \1 || s=$?; test $s = 1", script)
    (tmp_path / "docs").symlink_to(paths.ROOT / "docs")
    call("bash", "-eo", "pipefail", "-c", f'cd "$0"\n{script}', tmp_path)


def test_the_files_that_they_name_exist():
    text = (paths.ROOT / "docs/extending.md").read_text()
    names = re.findall(r"`((?:dialects|docs|lib|runtime|test|tools)/[\w./-]*)`", text)
    assert len(names) > 10
    assert [x for x in names if not (paths.ROOT / x).exists()] == []
