"""The CUDA kernels beside plain PyTorch and CuPy, and a device-to-device copy. Needs a GPU."""

import numpy as np
import pytest

import fastbias as fb

cupy = pytest.importorskip("cupy", reason="needs a GPU and CuPy")
torch = pytest.importorskip("torch")

ROWS, COLUMNS = 160_000, 4096
SWEPT_ALPHAS = 8


def timed(benchmark, work):
    """Time `work` until the GPU has finished it, after a run that compiles its kernels."""

    def run():
        result = work()
        torch.cuda.synchronize()
        return result

    return benchmark.pedantic(run, rounds=10, warmup_rounds=1)


@pytest.fixture(scope="module")
def problem():
    """Rectified activations with a weak signal, and a head that favours class 1."""
    torch.manual_seed(0)
    y = (torch.rand(ROWS, device="cuda") < 0.5).long()
    signal = 0.04 * torch.randn(COLUMNS, device="cuda")
    X = torch.randn(ROWS, COLUMNS, device="cuda").addr_(y - 0.5, signal).relu_()
    coef = signal + 0.02 * torch.randn(COLUMNS, device="cuda")
    scores = X @ coef
    return X, y, coef.cpu().numpy(), (0.3 * scores.std() - scores.mean()).item()


def pytorch_sums(a, g, y):
    members = torch.nn.functional.one_hot(y, 2).T.double()
    totals = 0
    for own, a64, g64 in zip(members.split(8192, 1), a.split(8192), g.split(8192), strict=True):
        a64, g64 = a64.double(), g64.double()
        totals += torch.stack([own @ terms for terms in (a64, a64 * a64, g64, g64 * a64)], 1)
    return totals


@pytest.mark.parametrize("who", ["fastbias", "PyTorch", "copy"])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32], ids=str)
def test_accumulator(benchmark, problem, dtype, who):
    """A copy of one matrix moves as many bytes as a read of two: its ratio is our share."""
    benchmark.group = f"accumulate {ROWS:,} × {COLUMNS:,}, {dtype}"
    a, y = problem[0].to(dtype), problem[1]
    g = torch.randn_like(a)
    if who == "copy":
        timed(benchmark, lambda: g.copy_(a))
    elif who == "PyTorch":
        timed(benchmark, lambda: pytorch_sums(a, g, y))
    else:
        accumulator = fb.cuda.InfluenceAccumulator(COLUMNS, 2)
        accumulator.add(a, g, y)
        np.testing.assert_allclose(accumulator.totals()[1], pytorch_sums(a, g, y).cpu(), atol=1e-6)
        timed(benchmark, lambda: accumulator.add(a, g, y))


def cupy_sweep(X, y, coef):
    """Return a function that counts the first cells of the grid, from prefix sums made once."""
    order = np.argsort(-np.abs(coef), kind="stable")
    up, down = order[coef[order] > 0][:SWEPT_ALPHAS], order[coef[order] < 0]
    P, N = (
        cupy.cumsum(X[:, side] * cupy.asarray(np.abs(coef[side])), axis=1, dtype=np.float64)
        for side in (up, down)
    )
    by_label = [(P[y == label], N[y == label]) for label in (0, 1)]
    return lambda: [
        (alpha_sums[:, alpha, None] > beta_sums).sum(axis=0)
        for alpha in range(SWEPT_ALPHAS)
        for alpha_sums, beta_sums in by_label
    ]


@pytest.mark.parametrize("who", ["fastbias", "CuPy sweep", "CPU", "copy"])
def test_search(benchmark, problem, who):
    benchmark.group = f"search {ROWS:,} × {COLUMNS:,}, float32"
    X, y, coef, intercept = problem
    if who == "copy":
        twin = torch.empty_like(X)
        timed(benchmark, lambda: twin.copy_(X))
    elif who == "CuPy sweep":
        benchmark.extra_info["scale"] = int((coef > 0).sum()) / SWEPT_ALPHAS
        timed(benchmark, cupy_sweep(cupy.from_dlpack(X), cupy.from_dlpack(y), coef))
    elif who == "CPU":
        arguments = (X.cpu().numpy(), y.cpu().numpy(), coef, intercept)
        on_cpu, on_gpu = benchmark.pedantic(fb.search_expert, arguments), fb.search_expert(*problem)
        assert (on_gpu.alpha, on_gpu.beta) == (on_cpu.alpha, on_cpu.beta)
    else:
        expert = timed(benchmark, lambda: fb.search_expert(*problem))
        assert abs(expert.train_bias) < abs(expert.original_bias)
