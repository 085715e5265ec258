"""A PostgreSQL server of our own in a temporary folder, on a unix socket only, that asks for passwords."""

import glob
import os
import pwd
import shutil
import subprocess
import tempfile
from pathlib import Path

PASSWORD = "an-administrators-password"
PROGRAMS = next((Path(path).parent for path in sorted(glob.glob("/usr/lib/postgresql/*/bin/initdb"))[::-1]), None)


class Postgres:
    def __init__(self, *settings):
        self.folder = Path(tempfile.mkdtemp(prefix="gate-pg-"))
        self._user, self._databases = {}, 0
        # The server refuses to run as root.
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
            self._user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        (self.folder / "password").write_text(PASSWORD)
        self._run("initdb", "-U", "postgres", "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8", "--no-sync")
        lines = ["listen_addresses = ''", f"unix_socket_directories = '{self.folder}'", *settings]
        with open(self.folder / "data/postgresql.conf", "a") as file:
            file.write("\n".join(lines) + "\n")
        self.start()
        self.sql("postgres", f"CREATE ROLE admin LOGIN CREATEROLE PASSWORD '{PASSWORD}'")

    def _run(self, program, *args):
        command = [PROGRAMS / program, "-D", self.folder / "data", *args]
        done = subprocess.run(command, cwd=self.folder, env={}, capture_output=True, check=False, **self._user)
        assert done.returncode == 0, done.stderr.decode()

    def start(self):
        self._run("pg_ctl", "-l", self.folder / "log", "start")

    def crash(self):
        self._run("pg_ctl", "-m", "immediate", "stop")

    def close(self):
        if (self.folder / "data/postmaster.pid").exists():
            self.crash()
        shutil.rmtree(self.folder)

    def url(self, database, user="admin"):
        return f"postgresql://{user}:{PASSWORD}@/{database}?host={self.folder}"

    def create(self):
        """The name of a new database. Its owner, `admin`, is no superuser."""
        self._databases += 1
        self.sql("postgres", f"CREATE DATABASE fleet{self._databases} OWNER admin")
        return f"fleet{self._databases}"

    def connect(self, database):
        """As a superuser."""
        import psycopg

        return psycopg.connect(self.url(database, "postgres"), autocommit=True)

    def sql(self, database, query, *values):
        with self.connect(database) as connection:
            cursor = connection.execute(query, values or None)
            return cursor.fetchall() if cursor.description else None
