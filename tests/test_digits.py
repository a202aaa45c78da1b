"""Digits are those of the decimal string, over each dtype's whole range; and verdicts are calibrated."""

from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
import torch

import benford_research as br
from benford_research.analysis.conformity import kuiper_p

INTEGERS = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]


def printed(x, n_digits):
    "The leading digits of each finite non-zero value, read from its string."
    numbers = [Decimal(str(value)) for value in x]
    texts = ["".join(map(str, number.as_tuple().digits)) for number in numbers if number.is_finite() and number]
    return [int(text.ljust(n_digits, "0")[:n_digits]) for text in texts]


def hard_floats(dtype):
    "Random bit patterns, the smallest subnormals, and the floats around every round number."
    bits, info = f"u{np.dtype(dtype).itemsize}", np.finfo(dtype)
    if dtype is np.float16:
        return np.arange(2**16, dtype=bits).view(dtype)
    noise = np.random.default_rng(0).integers(np.iinfo(bits).max, size=20_000, dtype=bits)
    exponents = range(int(np.log10(info.smallest_subnormal)) - 2, int(np.log10(info.max)) + 1)
    with np.errstate(over="ignore"):
        edges = np.array([float(f"{d}e{e}") for e in exponents for d in (*range(1, 10), 11, 47, 99)]).astype(dtype)
    near = edges.view(bits)
    return np.concatenate([noise, np.arange(3000, dtype=bits), near - 1, near, near + 1]).view(dtype)


def test_the_examples():
    assert br.leading_digits([-0.89, 1.18, 0.28, 0.0032]).tolist() == [8, 1, 2, 3]
    assert br.conformity([1, 10, 1000, 0.001]).counts.tolist() == [4] + [0] * 8
    mixed = [1, float("nan"), float("inf"), 0, 2]
    assert br.leading_digits(mixed).tolist() == [1, 2]
    assert (br.conformity(mixed).n, br.conformity(mixed).excluded) == (2, 3)


@pytest.mark.parametrize("n_digits", [1, 2, 5])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_floats_have_the_digits_of_their_strings(dtype, n_digits):
    x = hard_floats(dtype)
    expected = printed(x, n_digits)
    assert br.leading_digits(x, n_digits).tolist() == expected
    assert br.digit_at(torch.from_numpy(x), n_digits).tolist() == [block % 10 for block in expected]


@pytest.mark.parametrize("n_digits", [1, 2])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_large_inputs_are_counted_the_same(dtype, n_digits, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    x = hard_floats(dtype)
    expected, copies = printed(x, n_digits), 3_500_000 // len(x)
    result = br.conformity(np.tile(x, copies), n_digits)
    assert result.counts.tolist() == (copies * np.bincount(expected)[10 ** (n_digits - 1) :]).tolist()
    assert result.excluded == copies * (len(x) - len(expected))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_are_exact(dtype):
    info, rng = np.iinfo(dtype), np.random.default_rng(0)
    noise = rng.integers(info.min, info.max, 3000, dtype=dtype) >> rng.integers(info.bits, size=3000).astype(dtype)
    edges = [d * 10**e + step for e in range(20) for d in range(1, 10) for step in (-1, 0)]
    x = np.concatenate([noise, np.array([info.min, info.max, *(e for e in edges if e <= info.max)], dtype=dtype)])
    for n_digits in (1, 2, 18):
        assert br.leading_digits(x, n_digits).tolist() == printed(x, n_digits)
    assert br.conformity(x).counts.tolist() == np.bincount(printed(x, 1))[1:].tolist()
    assert br.leading_digits(x, base=16).tolist() == [int(f"{abs(int(v)):x}"[0], 16) for v in x if v]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float8_e5m2, torch.float8_e4m3fn])
def test_narrow_floats_have_the_digits_of_their_shortest_decimal(dtype):
    "These have no string of their own, so we let torch round every short decimal, and keep the shortest and nearest."
    decimals = [Decimal(f"{d}e{e}") for e in range(-45, 39) for d in range(1, 10_000) if d % 10]
    wide = torch.tensor([float(decimal) for decimal in decimals], dtype=torch.float64)
    usable = wide <= torch.finfo(dtype).max * (1 + torch.finfo(dtype).eps / 4)
    best = {}
    for decimal, value, fits in zip(decimals, wide.to(dtype).double().tolist(), usable.tolist(), strict=True):
        if fits and value and len(digits := decimal.as_tuple().digits) <= best.get(value, (9,))[0]:
            rank = (len(digits), abs(decimal - Decimal(value)), digits[-1] % 2, decimal)
            best[value] = min(best.get(value, rank), rank)
    values = sorted(best)[:-1]  # the largest also stands for decimals past the range
    x, shortest = torch.tensor(values, dtype=torch.float64).to(dtype), [best[value][-1] for value in values]
    assert len(x) > (32_000 if dtype is torch.bfloat16 else 100)
    for n_digits in (1, 2):
        assert br.leading_digits(x, n_digits).tolist() == printed(shortest, n_digits)
    assert br.conformity(x).counts.tolist() == np.bincount(printed(shortest, 1))[1:].tolist()


@pytest.mark.parametrize("base", [3, 7, 16])
def test_a_digit_begins_at_the_nearest_float_in_any_base(base):
    digits = list(range(1, base)) * 40
    edges = np.array([float(d * Fraction(base) ** e) for e in range(-20, 20) for d in range(1, base)])
    for copies in (1, 20):  # short and long inputs take different paths
        x = np.tile(edges, copies)
        assert br.leading_digits(x, base=base).tolist() == digits * copies
        assert br.leading_digits(np.nextafter(x, 0), base=base).tolist() == [d - 1 or base - 1 for d in digits] * copies


def test_text_is_an_error_and_no_digits_is_too_few():
    with pytest.raises(br.InputError, match="text"):
        br.conformity(["1.5", "2"])
    assert (br.conformity([]).n, br.conformity([0.0]).verdict) == (0, "too few")


def assert_calibrated(n, samples, n_digits=1, kuiper=True):
    rng = np.random.default_rng(n)
    results = (br.conformity(10 ** rng.uniform(-3, 2, n), n_digits) for _ in range(samples))
    alarms = [(r.verdict == "nonconforming", r.p_chi2 < 0.05, kuiper and r.p_kuiper < 0.05) for r in results]
    verdict, chi2, by_kuiper = np.mean(alarms, axis=0)
    assert verdict <= 0.06 and 0.04 <= chi2 <= 0.06
    assert not kuiper or 0.04 <= by_kuiper <= 0.06


def test_verdicts_are_calibrated():
    assert_calibrated(1000, 4000)


@pytest.mark.slow
@pytest.mark.parametrize(("n", "n_digits"), [(50, 1), (200, 1), (500, 2), (10_000, 1)])
def test_verdicts_are_calibrated_at_other_sizes(n, n_digits):
    assert_calibrated(n, 5000, n_digits)


@pytest.mark.slow
@pytest.mark.parametrize("n", [100_000, 1_000_000])
def test_kuiper_is_calibrated_at_large_sizes(n):
    rng = np.random.default_rng(n)
    sums = (rng.standard_exponential(n + 1).cumsum() for _ in range(2500))  # over their last, sorted uniform values
    assert 0.04 <= np.mean([kuiper_p(total[:-1] / total[-1]) < 0.05 for total in sums]) <= 0.06
    u = np.sort(rng.random(n))
    assert br.conformity(10 ** (u + rng.integers(-3, 3, n))).p_kuiper == pytest.approx(kuiper_p(u), abs=1e-6)
