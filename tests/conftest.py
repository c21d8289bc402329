import os
import uuid

import numpy as np
import pytest
import sqlalchemy as sa
from hypothesis import HealthCheck, settings
from threadpoolctl import threadpool_limits

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def data(rng):
    """Sixty rows of four features, and their noisy rewards."""
    X = rng.standard_normal((60, 4))
    return X, 3 + np.sin(X[:, 0]) + X[:, 1] * X[:, 2] + 0.1 * rng.standard_normal(60)


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, tmp_path):
    """That of an empty database. tests/with_postgresql.sh gives a server."""
    if request.param == "sqlite":
        yield f"sqlite:///{tmp_path}/experiments.db"
        return
    if "POSTGRESQL_URL" not in os.environ:
        pytest.skip("There is no server at POSTGRESQL_URL.")
    server, name = sa.make_url(os.environ["POSTGRESQL_URL"]), f"t{uuid.uuid4().hex}"
    engine = sa.create_engine(
        server, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool
    )
    with engine.connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
    yield server.set(database=name).render_as_string(hide_password=False)
    with engine.connect() as connection:
        connection.exec_driver_sql(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def two_threads(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS")
    with threadpool_limits(2):
        yield
