"""The torch side: against its twin and torch's own Adam, and on the way to and from a GPU."""

import numpy as np
import pytest

import cuss
from cuss import learn, priors
from cuss.device import to_host
from cuss.learn.job import plan

torch = pytest.importorskip("torch")

from cuss.learn.batches import Batch, Batches  # noqa: E402
from cuss.learn.optimizer import Optimizer, orthogonalised  # noqa: E402
from cuss.learn.trainer import Trainer  # noqa: E402

PRIOR = priors.BernoulliGaussian(0.2)
SMALL = {"width": 17, "batch": 8, "steps": 10, "bfloat16": False}


def job_for(signals=PRIOR, dtype="complex64", paper=False, device="cpu", **changes):
    return plan(signals, 4, 0.1, "mlp", None, 0, 6, dtype, None, paper, device, **SMALL | changes)


@pytest.fixture
def gpu(cuda, monkeypatch):
    if not torch.cuda.is_available():  # the stand-in's device memory is host memory
        monkeypatch.setattr(torch.Tensor, "is_cuda", True)
    return cuda


@pytest.mark.parametrize("dtype", ["complex64", "float32"])
@pytest.mark.parametrize("changes", [{}, {"paper": True, "examples": 100}])
def test_the_model_computes_what_was_trained(dtype, changes):
    job = job_for(dtype=dtype, **changes)
    trainer, batches = Trainer(job, "cpu"), Batches(job)
    fixed = batches.fixed(64)
    for batch in fixed:
        trainer.step(batch)
    trainer.validate(fixed)
    model, batch = trainer.model(fixed, fixed), fixed[0]
    y = batch.x.numpy() @ model.matrix.T + batch.noise.numpy() * job.units.scale
    np.testing.assert_allclose(model.activity(y), trainer.network(batch).sigmoid().detach(), atol=1e-5)


def test_adam_is_torchs():
    ours, theirs = (torch.linspace(-1, 1, 9).requires_grad_() for _ in range(2))
    recipe = job_for(paper=True).recipe
    optimizer, reference = Optimizer({"w": ours}, [], recipe), torch.optim.Adam([theirs], 1e-3)
    for step in range(30):
        optimizer.step((ours - 0.1).pow(4).sum(), step)
        reference.zero_grad()
        (theirs - 0.1).pow(4).sum().backward()
        reference.step()
    torch.testing.assert_close(ours, theirs)


def test_orthogonalising_keeps_the_singular_vectors_and_evens_out_the_values():
    matrix = np.random.default_rng(0).standard_normal((20, 6)) * np.geomspace(1, 10, 6)
    U, _, Vh = np.linalg.svd(matrix, full_matrices=False)
    core = U.T @ orthogonalised(torch.tensor(matrix), torch.float64).numpy() @ Vh.T
    np.testing.assert_allclose(core, np.diag(np.diag(core)), atol=1e-9)
    np.testing.assert_allclose(np.diag(core), 1, atol=0.35)


def test_held_out_examples_are_never_trained_on():
    x = np.zeros((200, 6))
    x[:, 0] = np.arange(1, 201)
    batches = Batches(job_for(x, dtype=None))
    held, seen = ({v for b in batches.fixed(400, part) for v in b.x[:, 0].tolist()} for part in (True, False))
    assert (len(held), len(seen), held & seen) == (20, 180, set())


@pytest.mark.parametrize("changes", [{"bfloat16": True}, {"paper": True}])
def test_a_step_reads_no_value_and_makes_no_host_tensor(changes):
    trainer = Trainer(job_for(**changes), "meta")
    parts = [((8, 6), torch.cfloat), ((8, 6), torch.float), ((8, 4), torch.cfloat), ((6,), torch.cfloat)]
    trainer.step(Batch(*(torch.empty(shape, dtype=dtype, device="meta") for shape, dtype in parts)))
    assert all(tensor.is_meta for tensor in trainer.state().values())


def test_torch_takes_the_signals_where_cupy_drew_them(gpu, monkeypatch):
    drawn, sample = [], PRIOR.sample_with_support
    monkeypatch.setattr(
        PRIOR, "sample_with_support", lambda *a, **k: drawn.append(sample(*a, **k)) or drawn[-1]
    )
    batch = next(Batches(job_for(device="cuda")).training(0))
    assert isinstance(drawn[0][0], gpu.ndarray) and batch.x.data_ptr() == drawn[0][0].data.ptr


@pytest.mark.parametrize("records", [False, True])
def test_drawing_never_waits_for_the_device(emulator, monkeypatch, records):
    monkeypatch.setattr(torch.Tensor, "is_cuda", True)
    training = Batches(job_for(PRIOR.sample((100, 6), seed=0) != 0 if records else PRIOR, device="cuda"))
    emulator.clear()
    for _ in zip(range(70), training.training(0), strict=False):
        pass
    assert emulator.launches and emulator.syncs == 0


def test_the_learned_matrix_stays_on_the_gpu(gpu):
    model = learn.train(PRIOR, 4, 0.1, n=6, seed=0, device="cuda", **SMALL)
    assert isinstance(model.matrix, gpu.ndarray)
    y = model.matrix[:, :2].T.copy()
    assert isinstance(cuss.lasso(model.matrix, y, 0.1, device="cuda").x, gpu.ndarray)
    activity = model.activity(y, device="cuda")
    assert isinstance(activity, gpu.ndarray)
    saved = learn.from_bytes(model.to_bytes())
    np.testing.assert_allclose(to_host(activity), saved.activity(to_host(y)), atol=1e-5)
