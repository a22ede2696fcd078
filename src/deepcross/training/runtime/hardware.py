"""Which device trains, and in what precision."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from deepcross.errors import DeepcrossError, warn
from deepcross.runtime.threads import limited
from deepcross.settings import TrainingSettings


def uses_bfloat16(precision: str, device: torch.device) -> bool:
    if precision != "auto":
        return precision == "bfloat16"
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    # Elsewhere torch emulates bfloat16, which is slower than float32.
    capabilities = torch.cpu.get_capabilities()
    return any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16"))


@contextmanager
def claimed(settings: TrainingSettings) -> Iterator[torch.device]:
    """The device, with the process set up for training on it, and put back afterwards."""
    device = _device(settings.device)
    # Weight decay drives weights through the denormals, on which a CPU is many times slower.
    torch.set_flush_denormal(True)
    try:
        gpus = [device] if device.type == "cuda" else []
        with limited(settings.threads, blas=1), torch.random.fork_rng(gpus), torch.enable_grad():
            yield device
    except torch.OutOfMemoryError:
        raise DeepcrossError(
            f"The device {device} ran out of memory.\nLower training.batch_size, "
            "model.embedding_dim or a large column's max_values, spread the table over more GPUs "
            "with torchrun, or pass --device cpu."
        ) from None
    finally:
        torch.set_flush_denormal(False)


def _device(name: str) -> torch.device:
    if name == "cpu":
        return torch.device("cpu")
    try:
        return _gpu()
    except _Unusable as reason:
        # A process that fell back by itself would leave the others waiting.
        if name == "cuda" or (torch.cuda.is_available() and _is_distributed()):
            raise DeepcrossError(
                f"The device is cuda, but {reason}.\n"
                "Pass --device cpu, or install a CUDA build of torch that suits this machine's GPU."
            ) from None
        hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
        if torch.cuda.is_available() or (shutil.which("nvidia-smi") and not hidden):
            warn(
                f"Training on the CPU, since {reason}. Install a CUDA build of torch that suits "
                "this machine's GPU and driver, or pass --device cpu."
            )
        return torch.device("cpu")


class _Unusable(Exception):
    """Why there is no GPU to train on."""


def _is_distributed() -> bool:
    return int(os.environ.get("WORLD_SIZE", 1)) > 1


def _gpu() -> torch.device:
    if not torch.cuda.is_available():
        raise _Unusable(f"torch {torch.__version__} finds no GPU")
    try:
        index = int(os.environ.get("LOCAL_RANK") or torch.cuda.current_device())
        if index >= torch.cuda.device_count():
            raise DeepcrossError(
                f"This machine has more processes than its {torch.cuda.device_count()} GPUs.\n"
                "Lower torchrun's --nproc-per-node, or pass --device cpu."
            )
        torch.cuda.set_device(index)
        # torch also lists a card that it has no kernels for. Only running one shows that.
        probe = torch.ones(2, 2, device=torch.device("cuda", index))
        (probe @ probe).sum().item()
    except (RuntimeError, AssertionError, torch.cuda.DeferredCudaCallError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise _Unusable(f"torch {torch.__version__} cannot drive the GPU ({cause})") from None
    return torch.device("cuda", index)
