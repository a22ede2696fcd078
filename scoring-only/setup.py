"""deepcross for scoring and serving ONNX files, with no torch: `pip install ./scoring-only`.

An extra cannot take a dependency away, so this builds the same package with fewer of them.
"""

import re
import tomllib
from pathlib import Path

from setuptools import find_packages, setup

ONLY_FOR_FOLDERS = re.compile(r"(torch|numba|scikit-learn|scipy|sparse-dot-topn|Jinja2)\b")

settings = tomllib.loads(Path("../pyproject.toml").read_text("utf-8"))
project = settings["project"]
extras = project["optional-dependencies"]

setup(
    name=project["name"],
    version=project["version"],
    description=project["description"],
    license=project["license"],
    python_requires=project["requires-python"],
    install_requires=[
        *(need for need in project["dependencies"] if not ONLY_FOR_FOLDERS.match(need)),
        *(need for need in extras["onnx"] if need.startswith("onnxruntime")),
        *extras["serve"],
    ],
    packages=find_packages("../src"),
    package_dir={"deepcross": "../src/deepcross"},
    package_data=settings["tool"]["setuptools"]["package-data"],
    entry_points={"console_scripts": [" = ".join(pair) for pair in project["scripts"].items()]},
)
