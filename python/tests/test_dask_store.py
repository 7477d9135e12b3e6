import subprocess
import sys
from pathlib import Path

import dusq
import numpy as np
from distributed import LocalCluster

EXAMPLE = Path(__file__).parents[2] / "examples" / "dask_store.py"


def test_workers_share_a_store_and_resume_it(tmp_path):
    store, archives = tmp_path / "store", tmp_path / "archives"
    store.mkdir()
    arrays = np.random.default_rng(1).normal(size=(5, 64, 64)).astype(np.float32)
    for number, array in enumerate(arrays):
        np.save(store / f"{number}.npy", array)
    (store / "cut.npy").write_bytes((store / "0.npy").read_bytes()[:999])

    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=False,
        protocol="tcp://",
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    ) as cluster:
        command = [sys.executable, EXAMPLE, cluster.scheduler_address, store, archives]
        command += ["--batch", "2", "--codec", "lossless"]
        first = subprocess.run(command, capture_output=True, text=True, check=False)
        (store / "cut.npy").unlink()
        (archives / "3.dusq").unlink()
        second = subprocess.run(command, capture_output=True, text=True, check=False)

    assert (first.returncode, first.stdout) == (1, "5 done, 0 skipped, 1 failed\n"), first.stderr
    assert "cut.npy" in first.stderr
    assert (second.returncode, second.stdout) == (0, "1 done, 4 skipped, 0 failed\n")
    for number, array in enumerate(arrays):
        assert np.array_equal(dusq.decode((archives / f"{number}.dusq").read_bytes()), array)
