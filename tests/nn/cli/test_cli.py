import re


def examples_in(help_text):
    return re.findall(r"^  autograd-mini (.*)", help_text, re.MULTILINE)


def test_the_examples_in_the_help_work(run):
    first_examples = examples_in(run("--help").out)
    for command in ("train", "predict", "check", "demo", "draw", "derive"):
        examples = examples_in(run(f"{command} --help").out)
        assert examples[0] in first_examples
        for example in examples:
            assert any(run(example.partition(" >")[0]))


def test_a_usage_error_is_one_line(refusal):
    assert "COMMAND" in refusal("", 2)
    assert "--epochs" in refusal("train flowers.csv --epochs many", 2)
