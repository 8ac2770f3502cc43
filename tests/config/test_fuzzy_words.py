"""Rules and labels as people type them, and the messages for their mistakes."""

import pytest

from a3c.config import reading
from a3c.config.fuzzy_words import read_rule
from a3c.config.garic import MOST_RULES
from a3c.errors import UsageError

HEATER = """\
env: Any-v0
algo: garic
garic:
  inputs: [heat, door]
  outputs: [power]
  labels:
    heat:
      too low: [15, open, 5]
    door:
      no: [0, 1, 1]
      true: [1, 1, 1]
    power:
      on: [1e3, 1, 1]
      0: [0, 1, 1]
  rules:
    - if heat is too low and door is no then power is on
    - if door is true then power is 0
"""


@pytest.fixture
def read(tmp_path):
    def settings(text):
        (tmp_path / "rules.yaml").write_bytes(text.encode())
        return reading.validate(reading.read(tmp_path / "rules.yaml")).garic

    return settings


def test_names_that_mean_something_to_yaml_are_names(read):
    garic = read(HEATER)
    assert garic.labels["power"] == {"on": (1000, 1, 1), "0": (0, 1, 1)}
    assert read_rule(garic.rules[0]) == ([("heat", "too low"), ("door", "no")], [("power", "on")])


@pytest.mark.parametrize(
    "typed",
    [
        "\ufeff" + HEATER.replace("\n", "\r\n"),
        HEATER.replace("if heat is too low and", "IF  Heat IS Too   Low, AND"),
        HEATER.replace("no then", "no,\n      then"),
        HEATER.replace("[15, open, 5]", "15, Open, 5"),
        HEATER.replace("[1e3, 1, 1]", "['1000', 1.0, +1]"),
        HEATER.replace("[heat, door]", "heat , door").replace("[power]", "power"),
        HEATER.replace("rules:", "rules: |\n    # when cold\n").replace("- if", "if"),
    ],
)
def test_ways_of_typing_give_the_same_rule_base(read, typed):
    one, other = read(HEATER), read(typed)
    assert (one.inputs, one.outputs, one.labels) == (other.inputs, other.outputs, other.labels)
    assert list(map(read_rule, one.rules)) == list(map(read_rule, other.rules))


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("heat is", "haet is", r"garic.rules.0: 'haet' is no input. Did you mean 'heat'"),
        ("is too low", "is to low", r"rules.0: heat has no label 'to low'. Did you mean 'too low'"),
        ("is true", "is ajar", r"garic.rules.1: door has no label 'ajar'. The labels are no, True"),
        ("power is 0", "heat is too low", r"garic.rules.1: 'heat' is no output"),
        ("is true", "is not no", r"garic.rules.1: .* neither 'not' nor 'or'"),
        ("low and door", "low or door", r"garic.rules.0: .* for 'or', write two rules"),
        ("true then", "true", r"garic.rules.1: a rule reads 'if INPUT is LABEL"),
        ("power is 0", "power is 0 and power is on", r"rules.1: .* each output at most once"),
        ("[15, open, 5]", "[15, open, -5]", r"garic.labels.heat.too low: the right spread"),
        ("[15, open, 5]", "[15, 0, 5]", r"garic.labels.heat.too low: the left spread"),
        ("[15, open, 5]", "[.nan, 1, 5]", r"garic.labels.heat.too low: the centre"),
        ("[15, open, 5]", "[15, open, open]", r"too low: .* always true"),
        ("[15, open, 5]", "[15, 5]", r"too low: a label is \[centre, left spread, right spread\]"),
        ("[1e3, 1, 1]", "[1e3, 1, open]", r"garic.labels: power.on .* cannot be open"),
        ("    door:", "    dor:", r"garic.labels: 'dor' is in neither .* Did you mean 'door'"),
        ("      true:", "      NO:", r"garic.labels.door: the name 'NO' is used twice"),
        ("too low:", "low and dry:", r"garic.labels.heat.low and dry.*cannot hold the words"),
        ("[power]", "[power, fan]", r"garic.rules: no rule sets the output 'fan'"),
        ("[power]", "[Heat]", r"garic.outputs: the name 'Heat' is used twice"),
        ("    - if", "    # if", r"garic.rules: labels need rules"),
        ("algo: garic", "algo: a3c", r"no use for garic"),
    ],
)
def test_a_mistake_is_named_with_its_place(read, right, wrong, message):
    assert right in HEATER
    with pytest.raises(UsageError, match=message):
        read(HEATER.replace(right, wrong))


def test_too_many_rules_are_refused(read):
    with pytest.raises(UsageError, match=f"over the limit of {MOST_RULES}"):
        read(HEATER + "    - if door is no then power is on\n" * MOST_RULES)
