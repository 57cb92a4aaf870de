from tests.support.cluster import client, cluster, scheduler  # noqa: F401
