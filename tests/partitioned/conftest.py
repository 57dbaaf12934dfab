import pytest
from distributed import Client

from crowd_models.cli.cluster import local_cluster
from crowd_models.kinds.classes.partitioned import shards


@pytest.fixture(scope="package")
def cluster():
    """Two workers as threads of this process, so that they share its compiled kernels."""
    with local_cluster(n_workers=2, threads_per_worker=1, processes=False, protocol="tcp") as made:
        yield made


@pytest.fixture(scope="package", autouse=True)
def client(cluster):
    """Shards are small here, so that small studies have several."""
    with pytest.MonkeyPatch.context() as patch, Client(cluster) as connected:
        patch.setattr(shards, "VOTES_PER_SHARD", 2500)
        yield connected
