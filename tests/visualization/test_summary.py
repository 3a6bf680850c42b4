from dataclasses import replace

import torch

from mmpretrain_ipe.visualization.findings import SuspectLabel
from mmpretrain_ipe.visualization.summary import describe_trade, summarise


def test_the_summary_counts_images(make_findings):
    findings = make_findings(["nevus", "bcc", "mel"], [200, 50, 10], [6, 2, 2])
    balanced = replace(findings.balanced, predicted=torch.tensor([0, 0, 0, 0, 0, 0, 1, 1, 2, 0]))
    findings = replace(
        findings,
        by_scenario=[balanced] * 11,
        unfamiliar=torch.arange(10) == 0,
        suspects=[SuspectLabel("bcc/1.png", "bcc", "mel")] * 2,
    )
    outcome = replace(
        balanced,
        predicted=torch.tensor([0, 0, 1, 2, 2, 2, 1, 2, 2, 2]),
        intervals={"top1": (18.7, 81.3), "balanced": (20, 90)},
        needs_review=torch.arange(10) < 3,
    )
    right, _, weakest, review = map(" | ".join, summarise(findings, outcome))
    assert right == (
        "5 of 10 images labelled right | 5 are wrong. Of new images like these, expect 19 to 81% "
        "right. These ranges are 95% intervals."
    )
    assert weakest == (
        "Weakest class: “nevus” | 2 of 6 found. It is most often taken for “mel”. "
        "Next: “bcc” (1 of 2)."
    )
    assert review == (
        "3 images sent to review | That catches 1 of the 5 mistakes. 1 is unfamiliar: unlike any "
        "training image. 2 training labels may be worth a check."
    )
    assert describe_trade(findings, outcome).endswith(
        "corrects 1 label and spoils 5: 4 more mistakes in all."
    )
    merged = replace(outcome, sets=torch.tensor([0, 1, 1]))
    assert "5 are wrong, 1 of them only within" in summarise(findings, merged)[0].detail
