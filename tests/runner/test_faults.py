import errno
import os
import signal
import subprocess
import sys
import textwrap
from functools import partial

import psutil
import pytest

from cardioform.runner import dispatch, worker
from cardioform.runner.ledger import Ledger

# It has no `if __name__ == "__main__"`, as a user's script may not.
SCRIPT = """
    import os, sys, time
    from pathlib import Path
    from cardioform.runner.execution import Execution
    from cardioform.runner.stage import run_stage
    from cardioform.runner.tasks import Result, Task

    out, jobs, stall = Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3]

    def work(task, folder):
        (folder / f"{task.subject}.txt").write_text(task.subject)
        if task.subject == stall:
            (out.parent / f"stalled-{os.getpid()}").touch()
            time.sleep(600)
        return Result({"code": ord(task.subject)})

    run_stage(work, [Task(s, "", None) for s in "abcdef"], out, "things", {}, Execution(jobs))
"""


def gone(process):
    try:
        return psutil.Process(process).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_crash_or_a_hang_costs_one_subject(stage, tmp_path, contents):
    table = stage("abcdef", acts={"b": "crash", "c": 600.0}, jobs=2, timeout_s=4).set_index("subject")
    assert "".join(table.index[table["status"] == "failed"]) == "bc"
    assert "crashed" in table["message"]["b"] and "after 4 s" in table["message"]["c"]
    assert all(gone(process) for subject, process, _ in stage.begun() if subject in "bc")
    stage("abcdef", jobs=2)
    stage("abcdef", out="unbroken")
    assert contents(tmp_path / "out") == contents(tmp_path / "unbroken")


def test_work_has_one_thread_wherever_it_runs_and_the_caller_keeps_its_own(stage, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    assert {*stage("ab")["threads"], *stage("ab", out="apart", jobs=2)["threads"]} == {"1"}
    assert os.environ["OMP_NUM_THREADS"] == "3"


def test_libraries_that_are_already_loaded_get_one_thread_and_then_their_own():
    import torch
    from threadpoolctl import threadpool_info, threadpool_limits

    from cardioform.runner.execution import one_thread

    def counts():
        return {torch.get_num_threads()} | {library["num_threads"] for library in threadpool_info()}

    before = torch.get_num_threads()
    with threadpool_limits(2):
        torch.set_num_threads(2)
        with one_thread():
            assert counts() == {1}
        assert counts() == {2}
    torch.set_num_threads(before)


def test_a_small_job_starts_no_worker_and_a_long_one_does(stage, monkeypatch):
    stage("abcd", jobs=None)
    assert {process for _, process, _ in stage.begun()} == {os.getpid()}
    monkeypatch.setattr(dispatch, "_WORTH_WORKERS_S", 0)
    stage("abcdefg", jobs=None)
    assert [process == os.getpid() for _, process, _ in stage.begun()[4:]] == [True, False, False]


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_full_disk_stops_the_run_and_blames_no_subject(stage, tmp_path, contents, jobs):
    with pytest.raises(OSError, match="disk is full"):
        stage("abcd", acts={"c": OSError(errno.ENOSPC, "No space left on device")}, jobs=jobs)
    assert not (tmp_path / "out/subjects.csv").exists()
    stage("abcd")
    stage("abcd", out="unbroken")
    assert contents(tmp_path / "out") == contents(tmp_path / "unbroken")


def test_a_stop_at_any_change_to_the_folder_is_made_good_by_a_rerun(stage, tmp_path, contents, stopping_at):
    second = {"subjects": "abd", "marks": {"b": "other"}, "overwrite": True}
    stage(**second, out="unbroken")
    for moment in range(100):
        stage("abc", out=f"out{moment}")
        if not stopping_at(moment, partial(stage, **second, out=f"out{moment}")):
            break
        stage(**second, out=f"out{moment}")
        assert contents(tmp_path / f"out{moment}") == contents(tmp_path / "unbroken"), moment
    assert 20 < moment < 99


@pytest.mark.parametrize(("jobs", "stop"), [(1, signal.SIGKILL), (2, signal.SIGKILL), (2, signal.SIGINT)])
def test_a_rerun_after_a_signal_equals_an_unbroken_run(tmp_path, contents, until, monkeypatch, jobs, stop):
    script = tmp_path / "script.py"
    script.write_text(textwrap.dedent(SCRIPT))

    def run(out):
        monkeypatch.setattr(sys, "argv", ["", str(tmp_path / out), "1", ""])
        exec(script.read_text(), {"__name__": "script"})

    def hear_ctrl_c():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    command = [sys.executable, script, tmp_path / "out", str(jobs), "d"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL, preexec_fn=hear_ctrl_c) as first:
        try:
            (stalled,) = until(lambda: list(tmp_path.glob("stalled-*")))
            until(lambda: len(list(Ledger(tmp_path / "out").subjects())) >= 3)
            first.send_signal(stop)
            assert first.wait(60) != 0
        finally:
            first.kill()
    until(lambda: gone(int(stalled.name.partition("-")[2])))
    run("out")
    run("unbroken")
    assert contents(tmp_path / "out") == contents(tmp_path / "unbroken")


def test_a_subject_that_stopped_the_command_itself_next_gets_its_own_process(stage):
    with pytest.raises(KeyboardInterrupt):
        stage("abc", acts={"b": KeyboardInterrupt()})
    assert list(stage("abc", acts={"b": "crash"})["status"]) == ["ok", "failed", "ok"]


def test_workers_serve_the_next_stage_in_its_own_folder_and_end_when_idle(stage, tmp_path, monkeypatch, until):
    monkeypatch.setattr(worker, "_IDLE_S", 2)
    stage("abcd", jobs=2)
    first = {process for _, process, _ in stage.begun()}
    monkeypatch.chdir(tmp_path)
    stage("wxyz", out="next", jobs=None)
    second = {process for _, process, _ in stage.begun()[4:]}
    assert second & first and os.getpid() not in second
    assert {psutil.Process(process).cwd() for process in second} == {str(tmp_path)}
    until(lambda: all(map(gone, first | second)), seconds=20)
