"""Write the databases of the current schema. Run it once, when that is released.

It needs a server: run it through tests/with_postgresql.sh.
"""

import json
import os
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parent))

import stored_experiments as stored  # noqa: E402

from sknbandit.experiment.store._schema import VERSION  # noqa: E402

if __name__ == "__main__":
    (folder := HERE / f"schema{VERSION}").mkdir()
    for url in (
        local := "sqlite:///scratch.db",
        server := os.environ["POSTGRESQL_URL"],
    ):
        stored.fill(url)
        stored.fill_operated(url)
    with closing(sqlite3.connect("scratch.db")) as connection:
        connection.execute("VACUUM INTO ?", [str(folder / "sqlite.db")])
    command = ["pg_dump", "--inserts", "--no-owner", server.replace("+psycopg", "")]
    dump = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    (folder / "postgresql.sql").write_text(re.sub(r"(?m)^(--|\\|SET |$).*\n", "", dump))
    (folder / "expected.json").write_text(json.dumps(stored.carry_on(local)))
    (folder / "operated.json").write_text(json.dumps(stored.carry_on_operated(local)))
    for scratch in Path().glob("scratch.db*"):
        scratch.unlink()
