"""A real Ray cluster of two nodes on loopback gives the local results, also when a node is killed."""

import socket
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from viralitynet.config import MINILM, Config
from viralitynet.embeddings.encoder import Encoder
from viralitynet.errors import InputError
from viralitynet.predictor import Predictor

pytestmark = pytest.mark.skipif(not find_spec("ray"), reason="needs Ray")

LOOPBACK_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Else Ray looks for an outside route, and listens on it.
}


@pytest.fixture(scope="module")
def ray_cluster():
    # Ray's socket paths must be short, which pytest's directories are not.
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory(prefix="r") as directory:
        for name, value in {**LOOPBACK_ENVIRONMENT, "RAY_TMPDIR": directory}.items():
            patch.setenv(name, value)
        import ray
        from ray.cluster_utils import Cluster

        patch.setattr("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False)
        # This process starts even without a dashboard or statistics, and asks cloud metadata addresses.
        patch.setattr("ray._private.node.Node.start_api_server", lambda *_, **__: None)
        ray_cluster = Cluster(shutdown_at_exit=False, enable_token_auth=False)
        try:
            ray_cluster.add_node(
                num_cpus=1, num_gpus=1, node_ip_address="127.0.0.1", include_dashboard=False, no_monitor=True
            )
            ray_cluster.add_node(num_cpus=1, node_ip_address="127.0.0.1")
            yield ray_cluster
        finally:
            ray.shutdown()
            ray_cluster.shutdown()


@pytest.fixture(scope="module")
def cluster(ray_cluster):
    """The module under test, connected once, because each new connection would start new workers."""
    from viralitynet import cluster

    with cluster.connect_cluster(ray_cluster.address):
        yield cluster


@pytest.mark.parametrize("address", ["local", "ray://127.0.0.1:1", "127.0.0.1:{port}"])
def test_connect_cluster_rejects_address_without_cluster(address):
    from viralitynet.cluster import connect_cluster

    with socket.socket() as closed_socket:
        closed_socket.bind(("127.0.0.1", 0))
        with (
            pytest.raises(InputError, match="ray start") as raised,
            connect_cluster(address.format(port=closed_socket.getsockname()[1])),
        ):
            pass
    assert raised.value.code == "cluster_unreachable"


def test_fit_encodes_on_workers_and_matches_local_vectors(
    cluster, ray_cluster, dataset, tmp_path, monkeypatch
):
    posts, local_encoder = dataset.posts.head(1200), Encoder(MINILM, device="cpu")
    monkeypatch.setenv("VIRALITYNET_CACHE", str(tmp_path))
    monkeypatch.setitem(cluster.BATCH_CHARACTERS, "cpu", 3000)
    monkeypatch.setattr(cluster.ClusterEncoder, "compute", lambda *_: pytest.fail("The driver encoded."))
    predictor = Predictor(Config.paper(encoder=MINILM, device="cpu", epochs=1, min_score=10))
    cluster.fit(ray_cluster.address, predictor, posts)

    titles, bodies = posts["title"].to_list(), [f"Body {number} \ud83d. " * 60 for number in range(20)]
    np.testing.assert_array_equal(predictor.encoder.encode(titles), local_encoder.compute(titles, "text"))
    np.testing.assert_array_equal(
        predictor.encoder.embed_bodies(bodies)[:], local_encoder.compute(bodies, "body")
    )


def test_cluster_encoder_rejects_worker_with_other_identity(cluster, monkeypatch):
    encoder = cluster.ClusterEncoder(MINILM, device="cpu")
    encoder.identity = "another"
    monkeypatch.setitem(cluster.BATCH_CHARACTERS, "cpu", 10)
    with pytest.raises(InputError, match="another revision") as raised:
        encoder.encode(["one title", "and a second"], store=False)
    assert raised.value.code == "cluster_task_failed"


def test_map_tasks_gives_each_cuda_task_one_gpu(cluster):
    """The head declares a logical GPU, so no card is needed."""
    import ray

    results = cluster._map_tasks(lambda item, _: (item, len(ray.get_gpu_ids())), "ab", "cuda")
    assert list(results) == [("a", 1), ("b", 1)]


def test_predict_returns_each_row_once_after_node_failure(
    cluster, ray_cluster, forecaster, dataset, monkeypatch, tmp_path
):
    import ray

    posts = dataset.posts.sample(1000, seed=0, shuffle=True).with_columns(
        title=pl.when(pl.int_range(pl.len()) == 7).then(pl.lit("")).otherwise(pl.col("title") + ", again"),
        note=pl.int_range(pl.len()),
    )
    (worker_node,) = ray_cluster.worker_nodes
    worker_node_id, task_started, score_posts = (
        worker_node.node_id,
        tmp_path / "task_started",
        cluster._score_posts,
    )

    def score_or_block(*arguments):
        """On the node that will be killed, the first task never returns its result."""
        scores = score_posts(*arguments)
        if ray.get_runtime_context().get_node_id() == worker_node_id:
            task_started.touch()
            time.sleep(120)
        return scores

    monkeypatch.setattr(cluster, "_score_posts", score_or_block)
    monkeypatch.setattr(cluster, "POSTS_PER_TASK", 40)
    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(cluster.predict, ray_cluster.address, forecaster, posts)
        while not (task_started.exists() or future.done()):
            time.sleep(0.05)
        assert not future.done(), future.exception()
        ray_cluster.remove_node(worker_node, allow_graceful=False)
        scores = future.result()
    assert scores["note_input"].to_list() == list(range(1000))
    assert_frame_equal(scores, forecaster.predict(posts, store=False), abs_tol=1e-4)
