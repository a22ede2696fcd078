"""A virtual environment for each peer, so that its requirements never touch deepcross's own.

Run it to make them ahead of a benchmark: python benchmarks/peers/environments.py [PEER]...
"""

import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

# The arguments of each `pip install`, in order.
PEERS = {
    "boosters": [["catboost==1.2.10", "lightgbm==4.7.0"]],
    "implicit": [["implicit==0.7.3"]],
    "torch-rechub": [["torch-rechub==0.9.0"]],
    "deepctr-torch": [["deepctr-torch==0.3.0"]],
    # TorchRec requires the CUDA build of FBGEMM by name, so its requirements are given here.
    "torchrec": [
        ["--no-deps", "torchrec==1.8.0", "fbgemm-gpu-cpu==1.8.0"],
        ["tensordict", "torchmetrics==1.0.3", "tqdm", "pyre-extensions", "iopath"],
    ],
}


def python_of(peer: str) -> Path:
    """The interpreter of a peer's environment, which is made on first use."""
    folder = ROOT / ".venv-peers" / peer
    python, receipt, wanted = folder / "bin/python", folder / "installed.txt", repr(PEERS[peer])
    if receipt.exists() and receipt.read_text() == wanted:
        return python
    print(f"Installing {peer} in {folder}", file=sys.stderr)
    venv.create(folder, clear=True, symlinks=True)
    # Borrowing this environment's packages gives every contender the same torch, and pip too.
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    pip = [str(python), "-m", "pip", "install", "--quiet", "--no-warn-conflicts"]
    pip += ["--constraint", str(ROOT / "constraints.txt")]
    for arguments in PEERS[peer]:
        subprocess.run([*pip, *arguments], check=True, stdout=sys.stderr)
    receipt.write_text(wanted)
    return python


if __name__ == "__main__":
    for name in sys.argv[1:] or PEERS:
        print(python_of(name))
