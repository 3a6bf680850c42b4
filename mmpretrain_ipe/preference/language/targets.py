"""Numeric targets in a sentence, such as "at least 90% recall on wolf"."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from mmpretrain_ipe.errors import PreferenceError
from mmpretrain_ipe.preference.language.numbers import find_numbers

Place = tuple[int, int]

_UNIT = "one|two|three|four|five|six|seven|eight|nine"
_TEN = "ten|twenty|thirty|forty|fifty|sixty|seventy|eighty|ninety|hundred"
_VALUES = {
    word: scale * n
    for scale, words in ((1, _UNIT), (10, _TEN))
    for n, word in enumerate(words.split("|"), start=1)
}
_COUNT = rf"\d+(?:[.,]\d+)?|(?:(?:a|one) )?(?:{_TEN})(?:[- ](?:{_UNIT}))?|{_UNIT}"
_NUMBER = re.compile(
    rf"(?<![\w.])(?:(?P<percent>{_COUNT}) ?(?:%|per ?cent\b|pct\b)"
    rf"|(?P<part>{_COUNT})(?: out of | in | of every |/)(?P<whole>{_COUNT})\b"
    r"|(?P<fraction>0?\.\d+|0,\d+|1\.0+)\b"
    r"|(?P<bare>\d\d+(?:\.\d+)?)\b)"
)
_MEASURES = re.compile(
    r"\b(?:(?P<other>precis\w+|specificity|false[- ](?:alarm|positive|alert)s?"
    r"|fpr|f1|f-score|auc|ppv)"
    r"|(?P<miss>miss(?:e[sd]|ing)?|false[- ]negatives?|fnr|errors?|slip\w*|overlook\w*)"
    r"|(?P<recall>recall\w*|sensitiv\w+|tpr|true[- ]positive|hit rate|accura\w+|acc|catch\w*|caught"
    r"|finds?|finding|found|detect\w*|identif\w+|flag\w*|spot\w*|recogni\w+|right|correct\w*"
    r"|pick\w* up))\b"
)
_CLAUSE_BREAK = re.compile(
    r"[;!?]|(?<!min)(?<!approx)[.,](?= |$)|\b(?:but|while|whereas|because|even if|though)\b"
)
_BOUND = (
    r"at least|at most|no (?:less|lower|more|fewer|higher|worse) than|min\w*|max\w*|or (?:better|"
    r"more|higher|above|less)|above|over|under|below|(?:more|less|fewer|better) than|[<>≥≤]"
)
_HEDGE = r"(?:(?:about|around|roughly|nearly|almost|like|maybe|a|at|~) ?)*"
_METRIC = r"(?:recall|accuracy|acc|precision|sensitivity|specificity|f1|auc|rate|false \w+)"
# These are searched in one clause, in which "#" stands for the number.
_WISH = re.compile(
    r"\b(?:need|want|must|should|ha(?:s|ve) to|target|goal|aim|kpi|requir|demand|ensure|make sure|"
    rf"guarantee|keep|reach|like|until|so that|promis|floor|to #)|(?<!\w)(?:{_BOUND})(?!\w)"
)
_GOAL = re.compile(rf"(?:\b(?:to|at|hits?|reach(?:es)?|past|for|want|needs?)|{_BOUND}) ?=? ?#")
_PRESENT = re.compile(
    rf"\b(?:from|currently|now|stuck|sits|sitting|only|just|barely) {_HEDGE}#"
    r"|#(?: now\b|.*\b(?:currently|today|at the moment|so far|right now|at present)\b)"
)
_STATED = re.compile(
    r"\w.*\b(?:is|are|was|were|it's|has|have|had|got|gets"
    r"|misses|missed|catches|finds|detects|scores)\b"
)
_RANK = re.compile(rf"\b(?:top|bottom|first|last|\w+est|in(?: (?:{_BOUND}))?) #")
_BARE_RECALL = re.compile(
    rf"(?:recall|sensitivity) (?:(?:of|to|at|{_BOUND})=? ?)*#(?: ?$| (?:on|for|or|and)\b)|# recall"
)
_CHANGE = re.compile(
    rf"\bby {_HEDGE}(?:at least )?#|# (?:more|less|higher|lower|fewer|better|extra)"
)
_FIRM = re.compile(
    rf"# (?:[\w-]+ )?{_METRIC}\b|\b{_METRIC}\b.*#(?! of )"
    rf"|\b(?:catch|find|detect|miss) (?:(?:{_BOUND}) )?#|# of .*\b(?:caught|found|detected)\b"
)
_CONCESSION = re.compile(
    r"\b(?:give up|los[eis]|sacrific|trade|drop|fall|cost|worth|weight|accept|rather|tolera|afford)"
)
_GROUP = re.compile(
    r"\b(?:rare\w*|common\w*|(?:in)?frequent|uncommon|scarce|head|tail|minority|majority|medium|mid|"
    r"middle|(?:few|many)[- ]shot|overall|balanced|macro|average"
    r"|(?:every|each|all|per)[- ]class\w*)\b"
)
_LISTED = re.compile(r"(?:[\s,&/\"'“”]|\b(?:and|or|the|on|for|both|class)\b)*")
_LEADS_TO = re.compile(r"(?:[\w-]+ ){0,4}?(?:on|for|of|in) (?:[\w-]+ ){0,3}[\"'“‘`]?")
_CONDITION = re.compile(r"\b(?:when|if|labell?ed|called|says|alerts?|reject)\b")
_EXAMPLE = 'such as "at least 90% recall on wolf"'


@dataclass(frozen=True)
class Goal:
    """A number that the sentence asks to reach.

    Attributes:
        place: Its characters.
        clause: The characters of the clause that it stands in.
        value: From 0 to 1 if it is possible.
        measure: ``recall``, ``miss`` or ``other``.
        firm: Whether it is beyond doubt a demand, even if no class is named.
    """

    place: Place
    clause: Place
    value: float
    measure: str
    firm: bool


def number_places(text: str) -> list[Place]:
    """Find the percentages and fractions, whose digits are not class names."""
    return [match.span() for match in _NUMBER.finditer(text) if not match["bare"]]


def check_numbers_are_used(text: str, mentions: Sequence[Place]) -> None:
    """Refuse a rate or a factor that is neither a recall target nor a report of how things are."""
    lower = text.lower()
    goals = [goal for goal in _goals(lower, mentions) if _owners(lower, goal, mentions)]
    for number in find_numbers(text):
        start, end = number.place
        if number.form == "count" or any(a < end and start < b for a, b in mentions):
            continue
        clause = _CLAUSE_BREAK.split(lower[:start])[-1] + "#" + _CLAUSE_BREAK.split(lower[end:])[0]
        used = any(goal.place[0] < end and start < goal.place[1] for goal in goals)
        if _CONDITION.search(lower) if used else number.form == "times" or not _is_report(clause):
            raise PreferenceError(
                f'cannot honour "{text[start:end]}" here: a number must be the recall to reach, '
                f"{_EXAMPLE}."
            )


def recall_targets(text: str, mentions: Sequence[Place]) -> dict[int, float]:
    """Map the index of each mention that has a recall target to that target.

    Raises:
        PreferenceError: If the text has a numeric target that cannot be honoured.
    """
    text = re.sub("[A-Z]", lambda letter: letter[0].lower(), text)
    targets: dict[int, float] = {}
    for goal in _goals(text, mentions):
        typed = text[slice(*goal.place)]
        owners = _owners(text, goal, mentions)
        if not owners:
            if goal.firm:
                raise PreferenceError(
                    f"a target of {typed} can be set only for recall on a class that you name, "
                    f'{_EXAMPLE}. For a whole group, say "strongly favour the rare classes".'
                )
            continue
        if goal.measure == "other":
            raise PreferenceError(
                f"cannot aim for {typed} here: a target must be the recall to reach, {_EXAMPLE}. "
                'For precision, say "fewer false alarms for wolf".'
            )
        recall = round(1 - goal.value if goal.measure == "miss" else goal.value, 6)
        for owner in owners:
            if targets.setdefault(owner, recall) != recall:
                raise PreferenceError(
                    "cannot tell which target belongs to which class. Write them as in "
                    '"90% recall on wolf; 80% recall on fox".'
                )
    return targets


def _goals(text: str, mentions: Sequence[Place]) -> Iterator[Goal]:
    """Yield the numbers that are asked for, leaving out shares of traffic and present scores."""
    breaks = [0, *(at for match in _CLAUSE_BREAK.finditer(text) for at in match.span()), len(text)]
    measures = list(_MEASURES.finditer(text))
    for number in _NUMBER.finditer(text):
        start, end = number.span()
        if any(first < end and start < last for first, last in mentions):
            continue
        first, last = max(b for b in breaks if b <= start), min(b for b in breaks if b >= end)
        clause = f"{text[first:start].replace('#', ' ')}#{text[end:last].replace('#', ' ')}"
        if _is_report(clause) or _RANK.search(clause):
            continue
        if number["bare"] and not _BARE_RECALL.search(clause):
            continue
        near = [match for match in measures if first <= match.start() < last]
        if not near and not _is_unnamed_goal(clause):
            continue
        nearest = min(
            near or measures, key=lambda m: max(m.start() - end, start - m.end()), default=None
        )
        if number["fraction"] and not nearest:
            continue
        measure = nearest.lastgroup if nearest and (near or nearest["other"]) else "recall"
        if _CHANGE.search(clause):
            measure = "other"
        firm = bool(_FIRM.search(clause)) and not _CONCESSION.search(clause)
        yield Goal((start, end), (first, last), _value(number), measure or "recall", firm)


def _is_report(clause: str) -> bool:
    """Whether a clause says how things are, and not how they should be."""
    return bool(_PRESENT.search(clause) or (_STATED.search(clause) and not _WISH.search(clause)))


def _is_unnamed_goal(clause: str) -> bool:
    """Whether a clause with no measure still sets a goal: "get wolf to #", or just "wolf #"."""
    if "# of " in clause or _CHANGE.search(clause):
        return False
    return bool(_GOAL.search(clause)) or len(clause.split()) <= 4


def _value(number: re.Match[str]) -> float:
    def count(words: str) -> float:
        if not words[0].isalpha():
            return float(words.replace(",", "."))
        return (
            100 if "hundred" in words else sum(_VALUES.get(w, 0) for w in re.split("[- ]", words))
        )

    if number["part"]:
        return count(number["part"]) / max(count(number["whole"]), 1)
    if number["fraction"]:
        return count(number["fraction"])
    return count(number["percent"] or number["bare"]) / 100


def _owners(text: str, goal: Goal, mentions: Sequence[Place]) -> list[int]:
    """Give the mentions that a goal is about: the list that it leads to, or else the nearest."""
    lists: list[list[int]] = []
    for index, (start, _) in enumerate(mentions):
        if index and _LISTED.fullmatch(text, mentions[index - 1][1], start):
            lists[-1].append(index)
        else:
            lists.append([index])
    start, end = goal.place
    earlier = next((names for names in reversed(lists) if mentions[names[-1]][1] <= start), [])
    later = next((names for names in lists if mentions[names[0]][0] >= end), [])
    lead = text[end : mentions[later[0]][0]].lstrip() if later else ""
    if later and _LEADS_TO.fullmatch(lead) and not _GROUP.search(lead):
        return later
    if _GROUP.search(text[end : goal.clause[1]].split(" and ")[0]):
        return []
    since = mentions[earlier[-1]][1] if earlier else 0
    if earlier and since >= goal.clause[0] and not _GROUP.search(text, since, start):
        return earlier
    if (
        later
        and mentions[later[0]][0] < goal.clause[1]
        and not _GROUP.search(text, goal.clause[0], start)
    ):
        return later
    return [] if _GROUP.search(text, *goal.clause) else earlier or later
