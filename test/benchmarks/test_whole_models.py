"""The model benchmark's checks and arithmetic, on made-up results."""

from pathlib import Path

import numpy as np
import pytest

from models.catalog import Files


@pytest.fixture(autouse=True)
def beside_the_scripts(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent)


def test_a_peer_may_leave_out_only_the_empty_part_of_a_cache(tmp_path):
    from whole_models import mismatch

    files, logits = Files(tmp_path, "m"), np.array([[1.0, -10.0]])
    cache = np.array([1.0, 2.0, 0.0]).reshape(1, 1, 3, 1)
    np.save(files.path("out0.npy"), logits)
    np.save(files.path("out1.npy"), cache)
    assert not mismatch(files, [logits + 0.009, cache])
    assert not mismatch(files, [logits, cache[:, :, :2]])
    assert mismatch(files, [logits, cache[:, :, :1]])
    assert mismatch(files, [logits + 0.011, cache])
    assert mismatch(files, [logits, cache * np.nan])
    assert mismatch(files, [logits])


def test_the_fastest_form_counts_and_a_failure_is_a_blank(tmp_path):
    from model_cache import Built
    from model_contenders import Job, Stopwatch
    from model_report import Figures, Heat, markdown

    def heat(model, ours, plain, fused):
        def figures(library, form, ms):
            job = Job(Files(tmp_path, model), form, tmp_path)
            built = Built(library, job, Stopwatch(), "")
            return Figures(built, "" if ms else "it broke", [ms / 1e3])

        theirs = [("onnxruntime", "plain", plain), ("onnxruntime", "fused", fused)]
        everyone = [figures(*x) for x in [("tc", "plain", ours), *theirs]]
        return Heat(model, 1, 10**9, 1e11, everyone)

    heats = [heat("bert", 20, 100, 80), heat("resnet50", 50, 50, 0)]
    report = markdown(heats)
    assert "| bert | 1 | 1 | 100 | 20.0 (50%) | 80.0 (12%) | 4.00 | 4.00 |" in report
    assert "| 1 | 2.00 | 4.00 | 2.00 | 4.00 |" in report
    assert "- resnet50 in ONNX Runtime (fused): it broke" in report
    assert "| 1 | n/a | n/a | n/a | n/a |" in markdown([*heats, heat("vit", 9, 0, 0)])
