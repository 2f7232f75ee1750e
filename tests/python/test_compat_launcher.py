"""`treadle.compat.install` and `python -m treadle.compat`."""

import os
import sys
import textwrap

import pytest

from support.processes import python, run

OURS = "treadle.compat.ctranslate2"
PROGRAM = """
    import multiprocessing, subprocess, sys
    import ctranslate2.models
    import neighbour

    def engine():
        return ctranslate2.__name__

    if __name__ == "__main__":
        print(engine(), *sys.argv[1:])
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            print(pool.apply(engine))
        child = "import ctranslate2; print(ctranslate2.__name__)"
        print(subprocess.check_output([sys.executable, "-c", child], text=True), end="")
        sys.exit(3)
"""


def launch(*arguments, **options):
    return run(sys.executable, "-m", "treadle.compat", *arguments, **options)


@pytest.mark.parametrize("as_module", [False, True])
def test_a_program_and_its_children_get_treadle(tmp_path, as_module):
    (tmp_path / "program.py").write_text(textwrap.dedent(PROGRAM))
    (tmp_path / "neighbour.py").touch()
    start = ["-m", "program"] if as_module else [tmp_path / "program.py"]
    outcome = launch(*start, "-h", "x", cwd=tmp_path if as_module else "/")
    assert outcome.output.splitlines() == [f"{OURS} -h x", OURS, OURS], outcome.errors
    assert outcome.status == 3


@pytest.mark.parametrize("start", [["app/__main__.py"], ["app"], ["-m", "app"]], ids=str)
def test_a_program_finds_itself_as_under_python_even_after_its_last_line(tmp_path, start):
    (tmp_path / "app").mkdir()
    script = """
        import atexit, os, pickle, sys
        def own(file=__file__): print(os.path.exists(file), __package__ or None, sys.argv)
        os.chdir("/")
        atexit.register(lambda: pickle.loads(pickle.dumps(own))())
    """
    (tmp_path / "app/__main__.py").write_text(textwrap.dedent(script))
    expected = run(sys.executable, *start, "x", cwd=tmp_path).lines
    assert expected[0].startswith("True")
    assert launch(*start, "x", cwd=tmp_path).lines == expected


@pytest.mark.parametrize(
    "arguments", [[], ["-m"], ["-m", "no_such"], ["--fast"], ["/no/such/script.py"]]
)
def test_wrong_usage_is_explained(arguments):
    outcome = launch(*arguments)
    assert (outcome.status, outcome.output) == (2, "")
    assert "treadle.compat" in outcome.errors


def test_both_names_give_one_module_and_children_keep_their_own_start_up(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("marked = True")
    script = """
        import os, subprocess, treadle.compat
        treadle.compat.install()
        before = os.environ["PYTHONPATH"], list(sys.meta_path)
        treadle.compat.install()
        assert before == (os.environ["PYTHONPATH"], sys.meta_path)

        from ctranslate2.models import Whisper
        from ctranslate2.converters import TransformersConverter
        assert Whisper is treadle.compat.ctranslate2.models.Whisper
        try:
            TransformersConverter("model")
        except RuntimeError as error:
            print(error, flush=True)
        child = "import sys, sitecustomize; print(sitecustomize.marked, 'treadle' in sys.modules)"
        subprocess.run([sys.executable, "-c", child])
    """
    path = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    refusal, child = run(*python(script), env=os.environ | {"PYTHONPATH": path}).lines
    assert "convert with the ctranslate2 package" in refusal
    assert child == "True False"


def test_installing_too_late_is_an_error(tmp_path):
    (tmp_path / "ctranslate2.py").touch()
    outcome = run(
        *python("import ctranslate2, treadle.compat; treadle.compat.install()"), cwd=tmp_path
    )
    assert "ctranslate2 has been imported already" in outcome.errors
