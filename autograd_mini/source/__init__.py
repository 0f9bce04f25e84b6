"""Runs a user's Python so that each operation and assignment reports to a `Recorder`.

    class Names(Recorder):
        def assigned(self, site, name, value):
            print(name, "on line", site.line)

    with Session(Names()) as session:
        session.follow(f)(*args)

This package knows nothing of gradients. `rewrite` changes the syntax tree, `session` puts the
changed code to work, and `scripts` runs whole files.
"""

from .rewrite import Recorder, Site
from .scripts import run_file, split_cell
from .session import Session, followed, is_users

__all__ = ["Recorder", "Session", "Site", "followed", "is_users", "run_file", "split_cell"]
