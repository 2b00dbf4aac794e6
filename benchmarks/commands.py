"""Time and peak memory of every command and of its Python function, on synthetic subjects.

    python benchmarks/commands.py [--sizes 1 100 1000] [--only encode mesh] [--jobs 2] [--cold] [--images FOLDER]

Each figure is from a new process with no earlier output. `--cold` adds a run with no compiled kernels, as after
installing. The Python function is timed once its imports are done. `--images` is one subject's cine, for `segment`.
The scripts beside this one time single stages against their peers.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

import cardioform as cf

# For each command: its arguments, the same call in Python, and the fewest subjects that it can take.
CASES = {
    "reconstruct": ("reconstruct scans", "cf.reconstruct_cohort('scans', out, execution=how)", 1),
    "segment": ("segment images", "cf.segment('images', out, execution=how)", 1),
    "generate": ("generate -n {n}", "cf.generate_cohort({n}, out, execution=how)", 1),
    "encode": ("encode hearts", "cf.encode_cohort(cohort, out, execution=how)", 1),
    "decode": ("decode codes.csv", "cf.decode_codes('codes.csv', out, execution=how)", 1),
    "evaluate": (
        "evaluate hearts --target lesion",
        "cf.evaluate(cohort, cf.EvaluationOptions(target='lesion'), how)",
        20,
    ),
    "predict": ("predict hearts", "cf.predict(cohort, execution=how)", 1),
    "mesh": ("mesh hearts", "cf.mesh_cohort(cohort, out, how)", 1),
    "simulate": ("simulate hearts --no-meshes", "cf.simulate_all(cohort, out, how, meshes=False)", 1),
    "compare": ("compare hearts hearts", "cf.compare('hearts', 'hearts', out)", 8),
    "export": ("export hearts", "cf.export_cohort(cohort, out, how)", 1),
    "report": ("report hearts", "cf.write_report(cohort, out + '.html', execution=how)", 1),
    "run": ("run scans", "cf.run('scans', out, execution=how)", 1),
}
IN_PYTHON = """
import time, torch, cardioform as cf
[getattr(cf, name) for name in cf.__all__]
how, out, cohort = cf.Execution(jobs={jobs}), 'out/result', cf.read_cohort('hearts')
started = time.perf_counter()
{call}
print(time.perf_counter() - started)
"""


def timed(arguments, folder, **environment):
    """Seconds, the peak megabytes of the largest process, and the output."""
    for leftover in (folder / "out", *folder.glob("hearts/.*.work")):
        shutil.rmtree(leftover, ignore_errors=True)
    with tempfile.TemporaryFile("w+") as output:
        started, peak = time.perf_counter(), 0
        process = psutil.Popen(
            [sys.executable, *arguments],
            cwd=folder,
            env=os.environ | environment,
            stdout=output,
            stderr=subprocess.STDOUT,
        )
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, *(p.memory_info().rss for p in (process, *process.children(recursive=True))))
            time.sleep(0.03 if time.perf_counter() < started + 2 else 0.25)
        seconds = time.perf_counter() - started
        output.seek(0)
        text = output.read()
    if process.returncode not in (0, 1) or "Traceback" in text:
        raise RuntimeError(text)
    return seconds, peak / 1e6, text


def prepare(folder, count, names, images):
    cohort = cf.planted_cohort(folder / "hearts", count, seed=99)
    if {"reconstruct", "run"} & names:
        cf.write_example_scans(folder / "scans", count, seed=99)
    if "decode" in names:
        cf.encode_cohort(cohort, folder / "codes.csv", refine=False)
    for number in range(count if "segment" in names else 0):
        shutil.copytree(images, folder / "images" / str(number), copy_function=os.symlink)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[1, 100, 1000])
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--cold", action="store_true")
    parser.add_argument("--no-python", action="store_true")
    parser.add_argument("--images", type=lambda text: Path(text).resolve())
    arguments = parser.parse_args()
    print("| Command | Subjects | Cold, s | Command, s | Python, s | Peak MB |\n| --- | --- | --- | --- | --- | --- |")
    for count in arguments.sizes:
        names = [name for name in arguments.only if count >= CASES[name][2] and (name != "segment" or arguments.images)]
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            prepare(folder, count, set(names), arguments.images)
            for name in names:
                words, call = (text.format(n=count) for text in CASES[name][:2])
                jobs = [] if name in ("compare", "report") else ["--jobs", str(arguments.jobs)]
                command, cold, python = (
                    ["-m", "cardioform", *words.split(), "-o", f"out/result{'.html' * (name == 'report')}", *jobs],
                    "",
                    "",
                )
                if arguments.cold:
                    cold = f"{timed(command, folder, NUMBA_CACHE_DIR=str(folder / 'out' / 'kernels'))[0]:.1f}"
                seconds, megabytes, _ = timed(command, folder)
                if not arguments.no_python:
                    text = timed(["-c", IN_PYTHON.format(jobs=arguments.jobs, call=call)], folder)[2]
                    python = f"{float(text.split()[-1]):.1f}"
                print(f"| `{name}` | {count} | {cold} | {seconds:.1f} | {python} | {megabytes:.0f} |", flush=True)
            if count == arguments.sizes[0]:
                print(f"| `--help` | | | {timed(['-m', 'cardioform', '--help'], folder)[0]:.2f} | | |", flush=True)


if __name__ == "__main__":
    main()
