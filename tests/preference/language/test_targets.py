import pytest

from mmpretrain_ipe.errors import PreferenceError
from mmpretrain_ipe.preference.language.examples import unmark
from mmpretrain_ipe.preference.language.targets import recall_targets


def targets(marked):
    text, spans = unmark(marked)
    found = recall_targets(text, [(span.start, span.end) for span in spans])
    return {text[spans[i].start : spans[i].end]: recall for i, recall in found.items()}


@pytest.mark.parametrize(
    ("marked", "wanted"),
    [
        ("At least 90% recall on [+wolf].", {"wolf": 0.9}),
        ("recall for [+7] >= 0.85", {"7": 0.85}),
        ("[+wolf] sensitivity of ninety-five percent", {"wolf": 0.95}),
        ("92,5 % recall on [+wolf]", {"wolf": 0.925}),
        ("catch 9 out of 10 [+wolves]", {"wolves": 0.9}),
        ("miss no more than 2% of [+wolves]", {"wolves": 0.98}),
        ("90% recall on [+wolf] and [+fox]", {"wolf": 0.9, "fox": 0.9}),
        ("90% recall on [+wolf] and 75% on [+fox]", {"wolf": 0.9, "fox": 0.75}),
        ("[+wolf] 95%, [+fox] 90% recall", {"wolf": 0.95, "fox": 0.9}),
        ("never miss [+tigers], and 90% recall on [+wolf]", {"wolf": 0.9}),
        ("90% recall on [+wolf] and ignore [-trees]", {"wolf": 0.9}),
        ("rare classes first and 90% recall on [+wolf]", {"wolf": 0.9}),
        ("Recall of [+otter] is 40% now, I want 70%.", {"otter": 0.7}),
    ],
)
def test_a_target_goes_to_its_class(marked, wanted):
    assert targets(marked) == pytest.approx(wanted)


@pytest.mark.parametrize(
    "marked",
    [
        "80% of our photos are [+cats], so get them right",
        "it only catches 40% of [+wolves], fix that",
        "give [+wolf] 20% more weight",
        "improve recall on the bottom 20% of classes",
        "boost recall for classes with fewer than 20 images",
        "I'd give up 5% accuracy on common classes to help the rare",
    ],
)
def test_other_numbers_are_not_targets(marked):
    assert targets(marked) == {}


@pytest.mark.parametrize(
    "marked",
    [
        "90% precision on [-wolf]",
        "90% recall on [+wolf] with at least 50% precision",
        "raise [+wolf] recall by 10%",
        "at least 90% recall on the rare classes",
        "never miss [+wolves] and reach 60% recall on the tail",
        "keep overall accuracy above 70% but favour [+wolves]",
        "90% recall on [+wolf] and [+fox] at 80%",
    ],
)
def test_a_target_that_cannot_be_honoured_is_refused(marked):
    with pytest.raises(PreferenceError, match="90% recall on wolf"):
        targets(marked)
