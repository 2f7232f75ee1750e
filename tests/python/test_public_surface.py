"""What is public stays as tests/fixtures/surface records it. To record what has been added:

    TREADLE_RECORD_SURFACE=1 ./test tests/python/test_public_surface.py

Then read the files' diff. A line that goes is a break, unless it has only gained an optional
parameter at its end.
"""

import os
import shutil
import sys
from pathlib import Path

import pytest

import treadle
from support.c_api import Library
from support.processes import python, run
from support.resources import ROOT
from support.surface import differences
from support.surface.c_options import c_facts
from support.surface.commands import command_facts
from support.surface.headers import header_facts
from support.surface.outputs import output_facts
from support.surface.routes import server_facts
from support.surface.settings import setting_facts
from support.surface.state import state_facts

PACKAGE = Path(treadle.__file__).parent


def python_facts(package):
    folders = os.pathsep.join([str(package.parent), str(ROOT / "tests")])
    command = (sys.executable, "-m", "support.surface.python_names")
    return run(*command, env=os.environ | {"PYTHONPATH": folders}).lines


def all_header_facts():
    paths = [*sorted(ROOT.glob("include/treadle/*.h")), ROOT / "apps/warprnnt/include/rnnt.h"]
    return [fact for path in paths for fact in header_facts(path)]


@pytest.fixture(scope="module")
def facts(program, tmp_path_factory):
    scratch = tmp_path_factory.mktemp
    return {
        "python": python_facts(PACKAGE),
        "commands": sorted(command_facts(program)),
        "outputs": sorted(set(output_facts(program, scratch("outputs")))),
        "server": sorted(set(server_facts(program, ROOT / "apps/server", scratch("server")))),
        "headers": list(dict.fromkeys(all_header_facts())),
        "c": sorted(set(c_facts(Library(program), scratch("c")))),
        "settings": sorted(set(setting_facts(ROOT))),
        "state": sorted(state_facts()),
    }


@pytest.mark.parametrize(
    "part", ["python", "commands", "outputs", "server", "headers", "c", "settings", "state"]
)
def test_the_surface_is_as_recorded(facts, part):
    path = ROOT / f"tests/fixtures/surface/{part}.txt"
    if os.environ.get("TREADLE_RECORD_SURFACE") == "1":
        path.write_text("".join(f"{fact}\n" for fact in facts[part]), "utf-8")
    if report := differences(path.read_text("utf-8").splitlines(), facts[part]):
        pytest.fail(f"{path.name}\n{report}\n{__doc__}", pytrace=False)


def test_submodules_load_on_first_use_and_name_no_private_module():
    script = """
        import pickle
        assert "treadle.nn" not in sys.modules and "nn" in dir(treadle)
        assert treadle.compat.ctranslate2.Translator.__module__ == "treadle.compat.ctranslate2"
        assert b"._" not in pickle.dumps([treadle.nn.ReLU(), treadle.array.int8, treadle.array.exp])
        print("torch" in sys.modules)
    """
    assert run(*python(script)).lines == ["False"]


# The rest show that each extractor notices a change.


def changes(before, after):
    return {line for line in differences(before, list(after)).splitlines() if line[0] in "-+"}


def edit(path, old, new):
    content = path.read_bytes()
    assert old.encode() in content
    path.write_bytes(content.replace(old.encode(), new.encode()))


def test_a_break_and_an_addition_are_told_apart():
    assert differences(["a", "b"], ["b", "a"]) == ""
    gone, old, unrecorded, new = differences(["a", "b"], ["b", "c"]).splitlines()
    assert "breaks" in gone and "not recorded" in unrecorded and (old, new) == ("- a", "+ c")


def test_changes_to_the_package_are_noticed(facts, tmp_path):
    package = shutil.copytree(PACKAGE, tmp_path / "treadle", ignore_dangling_symlinks=True)
    edit(package / "_results.py", "max_lines: int = 2", "max_lines: int = 3")
    edit(package / "_errors.py", "(Error, BufferError)", "(Error)")
    edit(package / "_compile.py", "    kernels_skipped: int", "    skipped: int")
    edit(package / "nn/_weighted.py", "self.embedding_dim =", "self.width =")
    edit(package / "torch/_transducer.py", "width: int = 5", "*, width: int = 5")
    edit(package / "ray/_datasets.py", '= "bytes",', '= "bytes", extra: int = 0,')
    (package / "careless.py").write_text("import os\n")
    assert changes(facts["python"], python_facts(package)) == {
        "- treadle.Transcript.format(*, max_lines=2)",
        "+ treadle.Transcript.format(*, max_lines=3)",
        "- treadle.ExchangeError derives from BufferError",
        "- treadle.lazy.statistics unpacks as plans, kernels_run, kernels_skipped",
        "+ treadle.lazy.statistics unpacks as plans, kernels_run, skipped",
        "- treadle.lazy.statistics.kernels_skipped",
        "+ treadle.lazy.statistics.skipped",
        "- treadle.nn.Embedding.embedding_dim",
        "+ treadle.nn.Embedding.width",
        "- treadle.torch.prune_ranges(occupancy, logit_lengths, target_lengths, width=5)",
        "+ treadle.torch.prune_ranges(occupancy, logit_lengths, target_lengths)",
        "+ treadle.torch.prune_ranges(*, width=5)",
        "+ treadle.ray.transcribe(*, extra=0)",
        "+ treadle.careless is a module",
        "+ treadle.careless.os is a module",
    }


def test_changes_to_the_commands_are_noticed(facts, program, tmp_path):
    edits = r"s/--max-lines N/--lines N/; s/--port N/--port PORT/; s/\] IMAGE/] [IMAGE]/"
    changed = tmp_path / "treadle"
    changed.write_text(f"#!/bin/sh\n'{program}' \"$@\" | sed '{edits}'\n")
    changed.chmod(0o755)
    assert changes(facts["commands"], command_facts(changed)) == {
        "- treadle transcribe --max-lines VALUE",
        "+ treadle transcribe --lines VALUE",
        "- treadle fit ARGUMENT",
        "+ treadle fit [ARGUMENT]",
    }


def test_changes_to_the_printed_json_are_noticed(facts, program, tmp_path):
    edits = r"""s/"cpu_isa"/"isa"/; s/"line":1/"line":"1"/; s/"probability"/"chance"/g"""
    changed = tmp_path / "treadle"
    changed.write_text(f"#!/bin/sh\n'{program}' \"$@\" | sed '{edits}'\n")
    changed.chmod(0o755)
    assert changes(facts["outputs"], output_facts(changed, tmp_path)) == {
        "- treadle info --json prints .cpu_isa as a string",
        "+ treadle info --json prints .isa as a string",
        "- treadle rerank prints .line as a number",
        "+ treadle rerank prints .line as a string",
        "- treadle transcribe --format json prints .segments[].words[].probability as a number",
        "+ treadle transcribe --format json prints .segments[].words[].chance as a number",
    }


def test_changes_to_the_server_are_noticed(facts, program, tmp_path):
    changed = Path(shutil.copy(program, tmp_path))
    edit(changed, "/health", "/living")
    edit(changed, "treadle_tensor_bytes", "treadle_memory_bytes")
    edit(changed, "chat_template_kwargs", "chat_template_values")
    edit(changed, "text_offset", "text_places")
    sources = shutil.copytree(ROOT / "apps/server", tmp_path / "sources")
    (sources / "more.cpp").write_text('"/living" "/unserved" "chat_template_values"')
    log_probs = "POST /v1/completions with logprobs answers with .choices[].logprobs"
    assert changes(facts["server"], server_facts(changed, sources, tmp_path)) == {
        "- GET /health",
        "- GET /health answers with .status as a string",
        "+ GET /living",
        "+ GET /living answers with .status as a string",
        "- POST /v1/chat/completions knows the field chat_template_kwargs",
        "+ POST /v1/chat/completions knows the field chat_template_values",
        f"- {log_probs}.text_offset[] as a number",
        f"+ {log_probs}.text_places[] as a number",
        "- metric treadle_tensor_bytes is a gauge",
        "+ metric treadle_tensor_bytes came from no request",
        "+ metric treadle_memory_bytes is a gauge",
    }


def test_changes_to_the_c_api_are_noticed(facts, program, tmp_path):
    (tmp_path / "lib").mkdir()
    changed = Path(shutil.copy(Path(program).parents[1] / "lib/libtreadle.so", tmp_path / "lib"))
    edit(changed, "split_sentences", "split_in_pieces")
    edit(changed, '"format_version": {}', '"layout_version": {}')
    assert changes(facts["c"], c_facts(Library(tmp_path / "bin/treadle"), tmp_path)) == {
        "- treadle_translate takes split_sentences",
        "+ treadle_translate takes split_in_pieces",
        "- treadle_transcribe_file gives .json.format_version as a number",
        "+ treadle_transcribe_file gives .json.layout_version as a number",
    }


def test_changes_to_what_checkpoints_hold_are_noticed(facts, monkeypatch):
    def renamed(layer):
        return {"table": layer.weight}

    monkeypatch.setattr(treadle.nn.Embedding, "state_dict", renamed)
    assert changes(facts["state"], state_facts()) == {
        "- nn.Embedding saves weight as float32 [2, 3]",
        "+ nn.Embedding saves table as float32 [2, 3]",
    }


HEADER = """\
#pragma once
#define LIMIT 3
// Internal: hides one block.
namespace outer { class Hidden; }
namespace outer {
enum class Mode : uint8_t { first, /* } */ second = 4 };
struct Options {
  std::string name = "a;//{";  // a comment; {
  std::function<void(int)> report{};
  static constexpr int most = 1'000 << 2;
  std::pair<int, int> sizes = {1, 2};
  bool operator==(const Options&) const = default;
};
class Thing : public Base {
  int secret_;
 public:
  Thing(int size) : sizes_{size}, count_(1) { start(); }
  template <class T>
  T get(
      const Options& options = {}) const { return {}; }
  // Internal: hides the section's rest.
  void raw();
 protected:
  Thing() = default;
 private:
  struct State { int hidden; };
};
// Internal: hides the block's rest.
void hidden();
}  // namespace outer
#ifdef __cplusplus
extern "C" {
#endif
typedef struct { int (*call)(void* context); } hooks;
#ifdef __cplusplus
}
#else
int only_in_c;
#endif
"""


def test_a_headers_public_declarations_are_listed_in_order(tmp_path):
    (tmp_path / "a.h").write_text(HEADER)
    assert [fact.removeprefix("a.h ") for fact in header_facts(tmp_path / "a.h")] == [
        "is a header",
        "#define LIMIT 3",
        "outer: enum class Mode : uint8_t",
        "outer::Mode value 0: first",
        "outer::Mode value 1: second = 4",
        "outer: struct Options",
        'outer::Options field 0: std::string name = "a;//{"',
        "outer::Options field 1: std::function<void(int)> report{}",
        "outer::Options: static constexpr int most = 1'000 << 2",
        "outer::Options field 2: std::pair<int, int> sizes = {1, 2}",
        "outer::Options: bool operator==(const Options&) const = default",
        "outer: class Thing : public Base",
        "outer::Thing: Thing(int size)",
        "outer::Thing: template <class T> T get(const Options& options = {}) const",
        "outer::Thing protected: Thing() = default",
        "typedef struct hooks",
        "hooks field 0: int (*call)(void* context)",
    ]


def test_swapped_fields_are_noticed(tmp_path):
    original = ROOT / "include/treadle/chat.h"
    changed = Path(shutil.copy(original, tmp_path))
    for old, new in (("role;", "swapped;"), ("content;", "role;"), ("swapped;", "content;")):
        edit(changed, old, new)
    assert changes(list(header_facts(original)), header_facts(changed)) == {
        "- chat.h treadle::Message field 0: std::string role",
        "- chat.h treadle::Message field 1: std::string content",
        "+ chat.h treadle::Message field 0: std::string content",
        "+ chat.h treadle::Message field 1: std::string role",
    }


def test_variables_and_options_are_found_where_they_are_read(tmp_path):
    files = {
        "src/core/a.cpp": 'variable("TREADLE_NEW"); TREADLE_MACRO(x); fail("TREADLE_OK");',
        "include/treadle/c_api.h": "enum { TREADLE_OK = 0 };",
        "tests/CMakeLists.txt": 'option(TREADLE_FOR_TESTS "" ON)',
        "CMakeLists.txt": 'option(TREADLE_ONE "It (all)"\n  ON)\nset(TREADLE_PLAIN 1)',
        "cmake/b.cmake": 'set(TREADLE_TWO "$ENV{TREADLE_GIVEN}" CACHE STRING "")',
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert sorted(setting_facts(tmp_path)) == [
        "CMake option TREADLE_ONE, by default ON",
        "CMake option TREADLE_TWO",
        "variable TREADLE_GIVEN",
        "variable TREADLE_NEW",
    ]
