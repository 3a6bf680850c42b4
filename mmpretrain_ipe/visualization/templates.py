"""The templates and scripts from which both the report and the served page are made."""

from collections.abc import Sequence
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

#: The scripts of every page, and those that draw scores. Each builds on the ones before it.
BASE_SCRIPTS, SCORE_SCRIPTS = ("elements", "state", "option"), ("outcomes", "sliders", "tables")

_ENVIRONMENT = Environment(
    loader=PackageLoader(__package__, "assets"), autoescape=True, undefined=StrictUndefined
)
_ENVIRONMENT.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
_ENVIRONMENT.tests["indented"] = lambda line: line.startswith(" ")


def render(template: str, scripts: Sequence[str], nonce: str = "", **values: Any) -> str:
    """Fill a template in, with its style and scripts inside it.

    Args:
        nonce: Marks the script for a server's content security policy.
    """
    return _ENVIRONMENT.get_template(template).render(scripts=scripts, nonce=nonce, **values)
