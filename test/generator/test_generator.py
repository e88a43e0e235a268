"""A quick run of the program generator, and checks that it can find faults."""

import re

import pytest

from generator import campaign
from generator.check import Target, check
from generator.generate import follow, generate
from tctest import paths
from tctest.tools import SIM_TARGETS, call

CPU_SEEDS, GPU_SEEDS = range(100), range(100, 225)


def require_no_failure(seeds, targets):
    if failures := campaign.check_seeds(seeds, targets):
        shrunk = f"The first is shrunk to {failures[0].shrink(seconds=10)}"
        pytest.fail("\n".join([*map(str, failures), shrunk]), pytrace=False)


@pytest.mark.parametrize("seeds", campaign.batches(CPU_SEEDS), ids=str)
def test_on_the_cpu(seeds):
    require_no_failure(seeds, campaign.CPU_TARGETS)


@pytest.mark.parametrize(
    ("target", "seeds"),
    list(
        zip(
            [*SIM_TARGETS, *campaign.ASSEMBLED_TARGETS],
            campaign.batches(GPU_SEEDS),
            strict=True,
        )
    ),
    ids=str,
)
def test_on_a_gpu(target, seeds):
    if target.startswith("cuda") and not paths.FEATURES["ptxas"]:
        pytest.skip("needs ptxas")
    require_no_failure(seeds, [target])


@pytest.fixture(scope="module")
def generated():
    return [generate(seed) for seed in range(200)]


def test_a_seed_and_a_recipe_give_the_same_program(generated):
    for seed, (sample, recipe) in enumerate(generated[:25]):
        for again, _ in (generate(seed), follow(sample.name, recipe)):
            assert again.text == sample.text
            assert [x.tobytes() for x in again.inputs] == [
                x.tobytes() for x in sample.inputs
            ]


def test_most_programs_are_exact_and_not_empty(generated):
    wants = [[*x.results, *x.arguments_after] for x, _ in generated]
    sharp = [all(x.is_exact for x in each) and each[0].exact.size for each in wants]
    assert sum(map(bool, sharp)) > len(wants) / 2


@pytest.mark.parametrize(
    ("right", "wrong"),
    [("linalg.index 1", "linalg.index 0"), ("arith.maximumf", "arith.maxnumf")],
)
def test_finds_and_shrinks_a_planted_fault(right, wrong, generated, tmp_path):
    target = Target("cpu -O0", tamper=lambda text: text.replace(right, wrong))
    seeds = [seed for seed, (x, _) in enumerate(generated) if right in x.text]
    found = (
        campaign.Failure(seed, target, fault)
        for seed in seeds
        for fault in check([generated[seed][0]], target)
        if fault
    )
    failure = next(found)
    text = failure.shrink(seconds=60, folder=tmp_path).read_text()
    assert text.startswith("// a value is wrong")
    assert right in text
    assert text.count("\n") <= 25

    # The commands at the top of the file work as they stand.
    for command in re.findall(r"^// (tc-.*)", text, re.MULTILINE):
        call(*command.split())
