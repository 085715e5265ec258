"""Predicting what a `*** Begin Patch` call writes."""

import pytest

from gate.agents import patches

TEXT = "# A\n- one\n# B\n- one\n- two"


def apply(body, text=TEXT):
    (section,) = patches.sections(f"*** Begin Patch\n*** Update File: a.md\n{body}\n*** End Patch\n")
    return patches.updated(section, text)


@pytest.mark.parametrize(
    ("body", "result"),
    [
        ("@@\n-- one\n+- 1", "# A\n- 1\n# B\n- one\n- two\n"),
        ("@@ # B\n-- one\n+- 1", "# A\n- one\n# B\n- 1\n- two\n"),
        ("@@\n-  - one  \n@@\n-- one", "# A\n# B\n- two\n"),
        ("@@\n+- three", f"{TEXT}\n- three\n"),
        ("@@\n - two\n+- three\n*** End of File", f"{TEXT}\n- three\n"),
    ],
)
def test_a_patch_applies_as_its_tool_applies_it(body, result):
    assert apply(body) == result
    assert apply(body, TEXT.replace("\n", "\r\n")) == result.replace("\n", "\r\n")


@pytest.mark.parametrize("body", ["@@\n-- three", "@@ # C\n+x", "@@\n-# A\n*** End of File", "@@\nprose"])
def test_a_patch_that_does_not_fit_predicts_nothing(body):
    with pytest.raises(ValueError, match=r"not found|not a line"):
        apply(body)
