"""One fit shared by two real processes on loopback."""

import os
import pickle
import socket
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import special

import ppl_topics as pt
from tests import tiny
from tests import two_processes as job
from tests.oracles import Z_LIMIT, frequency_z
from tests.test_lda_gibbs import log_joints


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("team")


@pytest.fixture(scope="module")
def ranks(folder):
    (folder / "in.txt").write_text("cat dog leash\nrice soup bread\n" * 10)
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        where = ["--master-addr=127.0.0.1", f"--master-port={free.getsockname()[1]}"]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--max-restarts=1", *where]
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    done = subprocess.run(
        [*torchrun, "-m", "tests.two_processes", folder],
        cwd=Path(__file__).parents[1], env=os.environ | loopback, capture_output=True, text=True, timeout=900,
    )  # fmt: skip
    assert done.returncode == 0, done.stderr[-6000:]
    assert sorted(os.listdir(folder)) == ["0.pickle", "1.pickle", "in.txt", "killed in gibbs", "out"]
    return [pickle.loads((folder / f"{rank}.pickle").read_bytes()) for rank in range(2)]


def test_one_machine_shares_memory_and_two_do_not(ranks):
    assert [rank["boards"] for rank in ranks] == [(sys.platform == "linux", False)] * 2


@pytest.mark.parametrize("way", range(3), ids=["shared memory", "sockets", "small slots"])
def test_every_way_of_exchanging_gives_the_same(ranks, way):
    first, second = (rank["exchanges"][way][0] for rank in ranks)
    for _, sums, shared, joined in (rank["exchanges"][way] for rank in ranks):
        for place, pair in enumerate(zip(first, second, strict=True)):
            np.testing.assert_array_equal(sums[place], pair[0] + pair[1], strict=True)
            np.testing.assert_array_equal(shared[place], pair[place % 2], strict=True)
        np.testing.assert_array_equal(joined, np.vstack([first[1], second[1]]))


@pytest.mark.parametrize("steps", ["steps", "steps over sockets"])
@pytest.mark.parametrize("name", job.STEPPED)
def test_gradients_are_those_of_one_process_on_the_whole_batch(ranks, name, steps):
    """The parts have 7 and 8 documents. TopicNet's knowledge penalty would show if it counted twice."""
    alone = job.first_step(job.STEPPED[name])
    for shared in (rank[steps][name] for rank in ranks):
        assert shared.keys() == alone.keys() and len(alone) > 2
        for key, value in alone.items():
            np.testing.assert_allclose(shared[key], value, 1e-4, 1e-4 * np.abs(value).max(initial=0), err_msg=key)


@pytest.mark.parametrize("name", job.FITS)
def test_both_processes_get_the_same_fit(ranks, name):
    tiny.assert_same(*(rank["fits"][name] for rank in ranks))
    assert ranks[0]["fits"][name].transform(tiny.corpus()[:3]).sum() == pytest.approx(3)


@pytest.mark.parametrize("name", ["gibbs", "many topics"])
def test_two_processes_sample_exactly_as_two_threads_do(ranks, name):
    threads = pt.fit(*job.FITS[name], threads=2)
    tiny.assert_same(ranks[0]["fits"][name], replace(threads, run=replace(threads.run, threads=1)))


def test_the_shared_sampler_matches_enumeration(ranks):
    exact = special.softmax(log_joints(job.FEW, job.ALPHA, job.ETA))
    right, broken = (frequency_z(states, exact) for states in ranks[0]["states"])
    assert right < Z_LIMIT < broken


def test_after_a_worker_is_killed_the_job_goes_on_from_its_checkpoint(ranks):
    fit, pauses = ranks[0]["killed"]
    assert pauses == 13 - 3, "the three sweeps before the last checkpoint are not run again"
    tiny.assert_same(fit, ranks[0]["fits"]["gibbs"])


@pytest.mark.parametrize("name", ["svi", "graph"])
def test_ctrl_c_in_one_process_stops_both_and_they_go_on(ranks, name):
    for rank in ranks:
        run, resumed = rank["interrupted"][name]
        assert (run.interrupted, run.steps) == (True, 1)
        tiny.assert_same(resumed, rank["fits"][name])


def test_processes_that_disagree_and_kernels_that_cannot_be_shared_are_refused(ranks):
    for seeds, kernel in (rank["refusals"] for rank in ranks):
        assert "same documents, model, seed" in seeds
        assert "cannot be shared" in kernel


def test_more_processes_than_gpus_share_them_and_exchange_through_the_host(ranks):
    one, two = ([rank["gpus"][count] for rank in ranks] for count in (1, 2))
    assert [result[:2] for result in one] == [("cuda:0", False), ("cuda:0", False)]
    assert [result[:2] for result in two] == [("cuda:0", True), ("cuda:1", True)]
    for result in (*one, *two):
        np.testing.assert_array_equal(result[2], two[0][2])


def test_the_command_line_shares_a_fit_and_only_the_first_process_prints_and_writes(ranks, folder):
    first, second = (rank["commands"] for rank in ranks)
    assert [second[name] for name in ("stopped", "fit", "topics")] == [(130, "", ""), (0, "", ""), (0, "", "")]
    assert first["stopped"][0] == 130 and second["kept"] == ["checkpoint.ppk", "model.ppt"]
    code, out, error = first["fit"]
    assert (code, len(out.splitlines())) == (0, 2) and "Chose 2 topics" in error and "Going on from" in error
    assert sorted(os.listdir(folder / "out")) == ["documents.csv", "model.ppt", "report.html", "topics.csv"]
    assert pt.load(folder / "out/model.ppt").run.steps == 12
    assert len(first["topics"][1].splitlines()) == 2 and "alone" in first["topics"][2]
    assert second["missing"][0] == 2 and second["missing"][2].startswith("error in process 1: none.txt")


def test_without_torchrun_the_same_script_runs_alone():
    tiny.assert_same(job.fitted("gibbs"), pt.fit(*job.GIBBS, threads=1))
