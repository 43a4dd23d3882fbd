"""What the records of a user's kernel hold for, and how `tune` spends its budget on them."""

import json
import shutil
from collections import Counter
from pathlib import Path

import pytest
from harness import autotune, check_log, copy_cases, report, shell, trials, write_workload
from kernels import LOG, WORKLOAD, array, kernel, plain_kernel


@pytest.fixture
def cases():
    copy_cases("cases/kernels")


def tune(task, *flags, status=0):
    return report("tune", write_workload(WORKLOAD, [task]), *flags, status=status)


def outcome(summary):
    return summary["new_trials"], summary["tasks"][0]["config"]


def slow_but_for(fast: str, includes: str = "") -> str:
    return f"""{includes}
        void k(int* y) {{
          for (int r = 0; r < (MODE == {fast} ? 1 : 300 + MODE); ++r)
            for (int i = 0; i < 100; ++i) ((volatile int*)y)[i] = i;
        }}"""


def counting(source, modes, **more):
    return kernel(source, modes, [array("y", "output", "int32")], **more)


def test_each_compiler_has_its_own_records(cases):
    assert outcome(report("tune", "compiler.json", "--trials", 10)) == (2, {"MODE": 1})
    second = autotune("tune", "compiler.json", "--trials", 10, "--cc", "clang", "--json")
    assert outcome(json.loads(second.stdout)) == (2, {"MODE": 0})
    assert "compiled by gcc" in second.stderr and "clang" in second.stderr
    for flags in ([], ["--workload", "compiler.json"]):
        assert [task["config"] for task in report("best", "compiler.log", *flags)["tasks"]] == [{"MODE": 0}]
    assert outcome(report("tune", "compiler.json", "--trials", 10)) == (0, {"MODE": 1})
    check_log(Path("compiler.log"))


def test_an_edit_of_a_header_in_angle_brackets_makes_the_records_stale(cases, monkeypatch):
    monkeypatch.chdir("angle")
    assert outcome(report("tune", "k.json", "--trials", 10)) == (2, {"MODE": 1})
    Path("inc/settings.h").write_text("#define SLOW_MODE 1\n")
    (stale,) = report("best", "k.log", "--workload", "k.json", status=1)["missing"]
    assert stale["status"] == "stale" and "inc/settings.h" in stale["reason"]
    assert outcome(report("tune", "k.json", "--trials", 10)) == (2, {"MODE": 0})
    assert report("best", "k.log", "--workload", "k.json")["tasks"][0]["config"] == {"MODE": 0}


def test_a_project_that_moves_keeps_its_records(cases):
    autotune("tune", "angle/k.json", "--trials", 10)
    shutil.move("angle", "elsewhere")
    assert report("tune", "elsewhere/k.json", "--trials", 10)["new_trials"] == 0


def test_a_header_that_only_one_config_reads_counts_also_after_pruning():
    Path("inc").mkdir()
    Path("inc/fast.h").write_text("#define FAST 1\n")
    source = slow_but_for("FAST", "#if MODE\n#include <fast.h>\n#else\n#define FAST 9\n#endif")
    task = counting(source, [0, 1, 2], options=["-Iinc"])
    assert outcome(tune(task)) == (3, {"MODE": 1})
    autotune("prune", LOG, "-o", LOG)
    Path("inc/fast.h").write_text("#define FAST 2\n")
    assert outcome(tune(task)) == (3, {"MODE": 2})


def test_a_new_header_that_hides_another_counts():
    for folder in ("first", "second"):
        Path(folder).mkdir()
    Path("second/fast.h").write_text("#define FAST 0\n")
    task = counting(slow_but_for("FAST", "#include <fast.h>"), [0, 1], options=["-Ifirst", "-Isecond"])
    assert outcome(tune(task)) == (2, {"MODE": 0})
    Path("first/fast.h").write_text("#define FAST 1\n")
    assert outcome(tune(task)) == (2, {"MODE": 1})


def test_a_further_source_counts():
    Path("fast.c").write_text("int fast(void) { return 0; }\n")
    task = counting(slow_but_for("fast()", "int fast(void);"), [0, 1], options=["fast.c"])
    assert outcome(tune(task)) == (2, {"MODE": 0})
    Path("fast.c").write_text("int fast(void) { return 1; }\n")
    assert outcome(tune(task)) == (2, {"MODE": 1})


def test_an_added_value_is_all_that_is_measured(cases, monkeypatch):
    monkeypatch.chdir("changed_knob")
    autotune("tune", "workload.json", "--log", LOG)
    summary = report("tune", "workload_later.json", "--log", LOG)
    assert (summary["new_trials"], summary["tasks"][0]["trials"]) == (1, 5)
    check_log(LOG)


def test_a_wider_knob_keeps_the_records_of_each_task(cases):
    autotune("tune", "sizes.json", "--trials", 8)
    before = report("best", "sizes.log")["tasks"]
    shell("sed -i 's/128]/128, 256]/' sizes.json")
    assert report("best", "sizes.log", "--workload", "sizes.json")["tasks"] == before
    autotune("tune", "sizes.json", "--trials", 100)
    check_log(Path("sizes.log"))
    assert len({trial["task"] for trial in trials(Path("sizes.log"))}) == 2


@pytest.mark.parametrize("change", [{"knobs": {"MODE": [0, 2]}}, {"constraints": ["MODE != 1"]}])
def test_a_winner_that_leaves_the_space_does_not_win_until_it_is_back(change):
    task = counting(slow_but_for("1"), [0, 1, 2])
    assert outcome(tune(task)) == (3, {"MODE": 1})
    new_trials, config = outcome(tune({**task, **change}))
    assert new_trials == 0 and config != {"MODE": 1}
    assert report("best", LOG)["tasks"][0]["config"] == config
    assert outcome(tune(task)) == (0, {"MODE": 1})
    assert report("best", LOG)["tasks"][0]["config"] == {"MODE": 1}


def test_a_value_that_becomes_a_float_is_another_program():
    source = "void k(int* y) { for (int i = 0; i < 100; ++i) y[i] = 4 * (1 / MODE); }"
    assert tune(counting(source, [2]))["new_trials"] == 1
    assert tune(counting(source, [2.0]))["new_trials"] == 1


def test_a_default_that_most_configs_contradict_wins_nowhere(cases):
    result = autotune("tune", "wrongdefault.json", "--trials", 10, status=1)
    assert "the default is suspect" in result.stdout and '"reference"' in result.stdout
    for flags in ([], ["--workload", "wrongdefault.json"]):
        (task,) = report("best", "wrongdefault.log", *flags, status=1)["missing"]
        assert "suspect" in task["reason"]
    autotune("prune", "wrongdefault.log", "-o", "small.log")
    autotune("best", "small.log", status=1)

    task = {**json.loads(Path("wrongdefault.json").read_text()), "default": {"STEP": 1}}
    summary = tune(task, "--log", "wrongdefault.log", "--trials", 10)["tasks"][0]
    assert (summary["trials"], summary["wrong"]) == (8, 1) and summary["config"] != {"STEP": 3}


def test_the_votes_of_several_runs_add_up(cases):
    autotune("tune", "wrongdefault.json", "--trials", 2)
    assert "suspect" in report("resume", "wrongdefault.log", "--trials", 1, status=1)["tasks"][0]["dispute"]


def test_a_wrong_answer_fails_a_job_until_a_constraint_excludes_it(cases):
    assert "1 config gave a wrong answer" in autotune("tune", "onebad.json", "--trials", 4).stdout
    autotune("resume", "onebad.log", "--fail-on-wrong", status=1)
    task = {**json.loads(Path("onebad.json").read_text()), "constraints": ["STEP != 3"]}
    assert tune(task, "--log", "onebad.log", "--fail-on-wrong")["new_trials"] == 0


def test_failures_are_tried_again_on_request(monkeypatch):
    source = '#include <stdlib.h>\nvoid k(int* y) { if (!getenv("MENDED")) abort(); *y = 1 + 0 * MODE; }'
    task = kernel(source, [0], [array("y", "output", "int32", shape=[1], expected_value=1)])
    tune(task, status=1)
    monkeypatch.setenv("MENDED", "1")
    assert "--retry-failed" in autotune("tune", WORKLOAD, status=1).stderr
    assert outcome(report("resume", LOG, "--retry-failed")) == (1, {"MODE": 0})


def test_kernels_share_the_trials_evenly_unless_asked(cases):
    text = autotune("tune", "sizes.json", "--trials", 8).stdout
    assert Counter(trial["name"] for trial in trials(Path("sizes.log"))) == {"small": 4, "large": 4}
    assert "small: the best is STEP=" in text
    assert [row.split()[6] for row in text.splitlines()[1:3]] == ["-", "-"]  # GFLOP/s
    by_gain = report("tune", "sizes.json", "--trials", 8, "--share", "gain", "--log", "gain.log")["tasks"]
    assert by_gain[0]["trials"] < by_gain[1]["trials"]


def test_tune_says_why_it_stopped_early(cases):
    text = autotune("tune", "unusedknob.json", "--trials", 10).stdout
    assert "the space is exhausted: 3 more configs gave the same code" in text


def test_a_knob_that_the_source_names_to_no_effect_is_named_after_its_trials():
    source = "void k(int* y) { for (int i = 0; i < 100; ++i) y[i] = i + 0 * MODE; }"
    result = autotune("tune", write_workload(WORKLOAD, [counting(source, [1, 2, 3])]))
    assert len(trials(LOG)) == 3 and "the knob MODE seems to have no effect" in result.stderr
    assert "no effect" not in autotune("tune", write_workload(WORKLOAD, [plain_kernel()])).stderr


def test_named_configs_are_timed_whether_tried_or_not():
    task = plain_kernel()
    summary = tune(task, "--config", "MODE=7", "--config", '{"MODE": 3}')
    assert [named["config"]["MODE"] for named in summary["named"] if named["seconds"] > 0] == [7, 3]
    assert [trial["config"]["MODE"] for trial in trials(LOG)] == [1, 7, 3]
    assert "MODE=7" in autotune("tune", WORKLOAD, "--config", "MODE=7").stdout
    assert len(trials(LOG)) == 4

    before = LOG.read_bytes()
    assert "its values are [1,3,7,9]" in autotune("tune", WORKLOAD, "--config", "MODE=2", status=2).stderr
    assert LOG.read_bytes() == before


def test_resume_takes_a_target(cases):
    summary = report("resume", "twotemplates.jsonl", "--target", "opencl", "--trials", 1)
    assert summary["target"].startswith("opencl/")
    summary = report("resume", summary["log"], "--target", "cpu", "--trials", 1)
    assert summary["target"].startswith("cpu/") and summary["new_trials"] == 1


def test_learn_from_refuses_tvms_logs_by_name(cases):
    result = autotune("tune", "sizes.json", "--learn-from", "twotemplates.jsonl", status=2)
    assert "TVM's" in result.stderr and "autotune resume" in result.stderr


def test_an_edit_of_a_compilers_wrapper_counts():
    wrapper = Path("mycc")
    task = counting(slow_but_for("FAST"), [0, 1])
    for fast in (0, 1):
        wrapper.write_text(f'#!/bin/sh\nexec gcc -DFAST={fast} "$@"\n')
        wrapper.chmod(0o755)
        assert outcome(tune(task, "--cc", "./mycc")) == (2, {"MODE": fast})


@pytest.mark.parametrize("language", ["c", "opencl"])
def test_a_header_with_pragma_once_may_be_reached_in_quotes_and_from_angle_brackets(language):
    Path("inc").mkdir()
    Path("common.h").write_text("#pragma once\nstruct once { int a; };\n")
    Path("inc/outer.h").write_text('#include "../common.h"\n#define ANSWER 7\n')
    head = "void k(int* y)" if language == "c" else "__kernel void k(__global int* y)"
    source = f'#include "common.h"\n#include <outer.h>\n{head} {{ *y = ANSWER * MODE; }}'
    launch = {} if language == "c" else {"grid": [1], "block": [1]}
    result = array("y", "output", "int32", shape=[1], expected_value=7)
    task = kernel(source, [1], [result], language, options=["-Iinc"], **launch)
    assert outcome(tune(task)) == (1, {"MODE": 1})
    Path("inc/outer.h").write_text('#include "../common.h"\n#define ANSWER 8\n')
    assert "outer.h has changed" in autotune("resume", LOG).stderr
    assert outcome(tune(task, status=1)) == (1, None)


def test_a_header_that_the_log_holds_is_found_by_has_include_when_it_is_gone():
    Path("seven.h").write_text("#define ANSWER 7\n")
    source = """
        #if __has_include("seven.h")
        #include "seven.h"
        #endif
        void k(int* y) { *y = ANSWER + 0 * MODE; }"""
    tune(kernel(source, [1, 2], [array("y", "output", "int32", shape=[1], expected_value=7)]), "--trials", 1)
    Path("seven.h").unlink()
    assert report("resume", LOG, "--trials", 1)["tasks"][0]["failures"] == 0


def test_a_check_in_its_own_file_has_the_kernels_headers_and_macros():
    Path("inc").mkdir()
    Path("inc/last.h").write_text("#define LAST 99\n")
    Path("check.c").write_text("#include <last.h>\nint check(const int* y) { return y[LAST] != WANTED; }")
    task = {
        **plain_kernel(),
        "options": ["-I inc -O1", "-DWANTED=99"],
        "check": {"entry": "check", "source": "check.c"},
    }
    assert tune(task, "--trials", 1)["tasks"][0]["failures"] == 0
    assert report("resume", LOG, "--trials", 1)["tasks"][0]["trials"] == 2


def test_a_slow_first_call_is_not_taken_for_the_configs_time():
    source = """
        #include <unistd.h>
        void k(int* y) { static int calls; if (calls++ == 0) usleep(MODE); *y = 1; }"""
    tune(kernel(source, [2_100_000], [array("y", "output", "int32", shape=[1], expected_value=1)]))
    assert max(trials(LOG)[0]["costs"]) < 2
