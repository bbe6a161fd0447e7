"""Both ranks of the paper job, through `load_cluster`."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import asc_notebook as an
from tests.support.captures import OUTPUT, messages
from tests.support.synthetic.job import US
from tests.support.synthetic.paper_job import paper_job
from tests.support.synthetic.writers import ascend, kineto


def cluster_of(folder):
    # Starting processes would take longer than reading.
    with ThreadPoolExecutor(1) as executor:
        return an.load_cluster(folder, executor)


@pytest.mark.parametrize(
    ("write", "has_links"),
    [
        (ascend.torch_npu_tables, True),
        (ascend.torch_npu_database, True),
        (kineto.cuda_trace, False),
    ],
)
def test_who_waits_for_whom_and_what_crosses_the_links(tmp_path, write, has_links):
    for rank in (0, 1):
        write(tmp_path, paper_job(rank))
    cluster = cluster_of(tmp_path)
    assert messages(cluster, "warning") == ""
    assert (cluster.steps.groupby("rank").compute_ns.mean() / US).to_dict() == {0: 580, 1: 630}
    parts = cluster.collectives.sort_values(["collective", "rank"])
    columns = ["rank", "last_rank", "lead_ns"]
    assert parts[columns].to_numpy().tolist() == [[0, 1, 150 * US], [1, 1, 0]] * 2
    links = [[rank, 1 - rank, "HCCS", 4_000_000, 200 * US, 20] for rank in (0, 1)]
    assert cluster.links.to_numpy().tolist() == (links if has_links else [])


def test_an_older_matrix_lists_every_call_and_an_unreadable_link_is_named(tmp_path):
    matrix = ascend.torch_npu_tables(tmp_path, paper_job()) / OUTPUT / "communication_matrix.json"
    text = matrix.read_text().replace("allreduce-top1", "hcom_allReduce__242_5_1")
    text = text.replace("allreduce-total@4242", "Total Op Info")
    matrix.write_text(text.replace('"0-1"', '"0-?"', 1))
    cluster = cluster_of(tmp_path)
    assert cluster.links[["transit_bytes", "transfer_ns"]].to_numpy().tolist() == [[2e6, 100 * US]]
    assert "1 link with unreadable values" in messages(cluster, "warning")
