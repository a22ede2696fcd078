"""The lazy row update, against the rule applied to every row at every step."""

import numpy as np
import pytest
import torch

from deepcross.training.optim.table import KernelTable, Table, new_table

ROWS, WIDTH, FIRST_SUM = 40, 5, 0.01
TABLES = [
    (KernelTable, "cpu"),
    (Table, "cpu"),
    pytest.param(Table, "cuda", marks=pytest.mark.cuda),
]


def start():
    return np.random.default_rng(0).normal(size=(ROWS, WIDTH)).astype(np.float32)


def made(kind, device="cpu"):
    return kind(torch.tensor(start(), device=device), torch.full((ROWS,), FIRST_SUM, device=device))


def steps(count):
    """Each step's rows, their targets and its rate. Some rows are rare, and the last never come."""
    random = np.random.default_rng(1)
    for step in range(count):
        ids = random.permutation(np.unique(random.zipf(1.5, 6) % (ROWS - 3))).astype(np.int32)
        yield ids, random.normal(size=(len(ids), WIDTH)).astype(np.float32), 0.05 / (1 + step / 200)


def lazily(table, count, l2):
    """Pulls rows toward their targets, so a row that is misread also takes a wrong step."""
    now = 0.0
    for ids, targets, rate in steps(count):
        rows = table.read(torch.from_numpy(ids), now)
        table.write(rows - torch.from_numpy(targets).to(rows.device), rate)
        now += l2 * rate
    return now


def densely(count, l2):
    weights, sums = start().astype(np.float64), np.full(ROWS, FIRST_SUM)
    for ids, targets, rate in steps(count):
        gradients = np.zeros_like(weights)
        gradients[ids] = weights[ids] - targets
        sums += (gradients**2).mean(axis=1)
        weights -= rate * gradients / np.sqrt(sums)[:, None]
        weights *= np.exp(-l2 * rate / np.sqrt(sums))[:, None]
    return weights, sums


@pytest.mark.parametrize("l2", [0, 0.02])
@pytest.mark.parametrize(("kind", "device"), TABLES)
def test_lazy_updates_equal_dense_ones_over_many_steps(kind, device, l2, monkeypatch):
    monkeypatch.setattr("deepcross.training.optim.table.CHUNK", 16)
    table = made(kind, device)
    found = table.finished(lazily(table, 500, l2))
    for tensor, expected in zip(found, densely(500, l2), strict=True):
        np.testing.assert_allclose(tensor, expected, rtol=1e-4, atol=1e-5)


def test_torch_and_the_kernel_leave_the_same_state_for_a_checkpoint():
    tables = made(Table), made(KernelTable)
    for table in tables:
        lazily(table, 100, 0.02)
    torch.testing.assert_close(tables[0].state(), tables[1].state())


@pytest.mark.parametrize(("kind", "device"), TABLES)
def test_a_step_writes_only_its_own_rows_and_reading_writes_none(kind, device):
    table = made(kind, device)
    table.read(torch.arange(ROWS, dtype=torch.int32), 1.0)
    table.write(torch.ones_like(table.read(torch.tensor([7, 2], dtype=torch.int32), 1.0)), 0.1)
    changed = (table.weights.cpu().numpy() != start()).any(axis=1)
    assert np.flatnonzero(changed).tolist() == [2, 7]


@pytest.mark.parametrize(("kind", "device"), TABLES)
def test_decay_is_still_exact_late_in_a_long_run(kind, device):
    table, ids, late = made(kind, device), torch.tensor([0], dtype=torch.int32), 1e6
    table.clocks.fill_(late)
    # In float32, a million and a hundredth is a million.
    expected = start()[:1] * np.exp(-0.01 / np.sqrt(FIRST_SUM))
    np.testing.assert_allclose(table.read(ids, late + 0.01).cpu(), expected, rtol=1e-5)


def test_a_table_starts_the_same_however_many_processes_share_it(monkeypatch):
    monkeypatch.setattr("deepcross.training.optim.table.CHUNK", 16)

    def weights(rank, size):
        torch.manual_seed(0)
        return new_table(ROWS, WIDTH, torch.device("cpu"), rank, size).weights

    for rank in range(3):
        assert torch.equal(weights(rank, 3), weights(0, 1)[rank::3])
