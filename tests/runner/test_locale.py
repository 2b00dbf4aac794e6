import os
import subprocess
import sys

import pytest

import cardioform as cf

NAME = "caseë"


@pytest.fixture
def in_c_locale(tmp_path):
    def run(*arguments):
        settings = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
        return subprocess.run([sys.executable, *arguments], cwd=tmp_path, env=settings, capture_output=True, text=True)

    return run


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere, files' names do not follow the locale")
def test_an_accent_in_the_c_locale_works_in_a_command_and_is_explained_in_python(make_cohort, in_c_locale, tmp_path):
    make_cohort(tmp_path / "study", [NAME, "b"])
    done = in_c_locale("-m", "cardioform", "export", "study", "-o", "out", "--only", "clouds", "--jobs", "2")
    assert (done.returncode, (tmp_path / "out/clouds" / NAME / "lv_endo_ED.vtp").exists()) == (0, True)
    done = in_c_locale("-c", "import cardioform; cardioform.export_cohort('study', 'other')")
    assert cf.CardioformError.__name__ in (last := done.stderr.splitlines()[-1]) and "PYTHONUTF8=1" in last
