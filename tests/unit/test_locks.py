"""The lock that builds, `freeze` and adaptive imports share."""

import subprocess
import sys
import threading

import pytest
from support import ROOT

from hwconfig.adaptive.cache_writer import take_turn
from hwconfig.locks import lock_file, locked


def test_a_lock_is_held_until_its_process_dies(tmp_path):
    path = tmp_path / "lock"
    code = f"""if True:
        import pathlib, hwconfig.locks
        with hwconfig.locks.lock_file(pathlib.Path({str(path)!r})) as taken:
            input(f"{{taken}}\\n")
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], cwd=ROOT, text=True, **pipes) as holder:
        assert holder.stdout.readline() == "True\n"
        with lock_file(path) as at_once, lock_file(path, wait=0.05) as after_waiting:
            assert (at_once, after_waiting) == (False, False)
        holder.kill()
        with lock_file(path, wait=60) as taken:
            assert taken


def test_a_file_that_cannot_be_opened_is_not_locked(tmp_path):
    with lock_file(tmp_path / "missing/lock", wait=60) as taken:
        assert not taken
    with locked(tmp_path / "missing"):
        assert not (tmp_path / "missing").exists()


@pytest.mark.skipif(sys.platform == "win32", reason="Windows locks a file in the folder's place")
def test_a_folder_stays_locked_until_the_outer_call_ends(tmp_path):
    with locked(tmp_path):
        with locked(tmp_path / "."):
            pass
        with lock_file(tmp_path) as taken:
            assert not taken
    with lock_file(tmp_path) as taken:
        assert taken


def test_ranks_wait_for_the_first_and_then_go_side_by_side(tmp_path):
    together, entered = threading.Barrier(3, timeout=60), []

    def rank():
        with take_turn(str(tmp_path), "key"):
            entered.append(together.wait())

    ranks = [threading.Thread(target=rank) for _ in range(3)]
    with take_turn(str(tmp_path), "key"):
        for each in ranks:
            each.start()
        ranks[-1].join(0.5)
        assert together.n_waiting == len(entered) == 0
    for each in ranks:
        each.join()
    assert sorted(entered) == [0, 1, 2]
    assert not list(tmp_path.glob("*.lock"))
