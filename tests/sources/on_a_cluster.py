"""The steps of .ci/cluster: `prepare` exports a model, and `spark` and `ray` each run a recipe."""

import importlib.util
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import deepcross
from deepcross.data.synthetic import TRUTH, ad_log

ROWS = 4000


def prepare():
    """Rows in two files, each with the score that the model's folder gives it."""
    log = ad_log(ROWS, search=True).drop_columns(TRUTH)
    times = pa.array(1_700_000_000_000 + 977_000 * np.arange(ROWS), pa.timestamp("ms", "UTC"))
    log = log.append_column("shown_at", times)
    log = log.append_column("labels", pa.array([list("abc"[: n % 4]) for n in range(ROWS)]))
    model = deepcross.train(log, label="click", config={"training": {"epochs": 1}})
    model.export("model.onnx")
    log = log.append_column("expected", pa.array(model.predict(log)))
    pq.write_to_dataset(log, "rows", max_rows_per_file=ROWS // 2, row_group_size=ROWS // 2)


def spark():
    from pyspark.sql import SparkSession

    session = SparkSession.builder.master("local[2]").config("spark.ui.enabled", "false")
    with session.config("spark.driver.bindAddress", "127.0.0.1").getOrCreate():
        check("mapInArrow")


def ray():
    import ray

    with ray.init("local", num_cpus=2, include_dashboard=False, object_store_memory=200 << 20):
        check("map_batches")


def check(call):
    assert not importlib.util.find_spec("torch")
    guide = (Path(__file__).parents[2] / "docs/guide.md").read_text("utf-8")
    (recipe,) = (text for text in re.findall(r"(?ms)^```py\n(.*?)^```", guide) if call in text)
    shutil.rmtree("scored", ignore_errors=True)
    exec(recipe, {"__name__": "__main__"})
    scored = pq.read_table("scored")
    difference = np.abs(np.subtract(scored["probability"], scored["expected"])).max()
    print(f"{call}: {len(scored):,} rows, within {difference:.1e} of the model's own scores")
    assert len(scored) == ROWS
    assert difference < 1e-5


if __name__ == "__main__":
    {"prepare": prepare, "spark": spark, "ray": ray}[sys.argv[1]]()
