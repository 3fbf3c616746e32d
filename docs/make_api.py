"""Write docs/api.md from the public names' signatures and docstrings."""

import inspect
import re
from importlib import import_module
from pathlib import Path

MODULES = ["", "datasets", "theory", "plot", "deep", "fairness", "embeddings", "dataset_bias"]

CONSTANTS = {
    "bias_scorer": "A scorer for `scoring=`: −|`bias_amplification`|, so that higher is better.",
    "NAMES": "The names that `load` takes.",
}


def signature(function):
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
    ]
    return str(inspect.Signature(parameters))


def prose(docstring):
    """Turn NumPy-style sections, if there are any, into Markdown lists."""
    text = re.sub(r"^(\w[\w ]*)\n-{3,}$", r"*\1*\n", inspect.cleandoc(docstring), flags=re.M)
    text = re.sub(r"^(\w[\w, ]*?)(?: : (.*))?\n    (?=\S)", _list_item, text, flags=re.M)
    return re.sub(r"^(\w+)(?: : (.*))$", r"- `\1` (\2)", text, flags=re.M)


def _list_item(match):
    return f"- `{match[1]}`" + (f" ({match[2]})" if match[2] else "") + ":\n    "


def members(kind):
    for name, member in inspect.getmembers(kind):
        function = member.fget if isinstance(member, property) else member
        ours = inspect.isfunction(function) and function.__module__.startswith("fastbias")
        if ours and not name.startswith("_") and function.__doc__:
            call = "" if isinstance(member, property) else signature(function)
            yield f"- `{name}{call}`: {' '.join(inspect.getdoc(function).split())}"


def entry(name, value):
    if not (inspect.isclass(value) or inspect.isroutine(value)):
        return [f"### `{name}`", CONSTANTS[name]]
    parts = [f"### `{name}`"]
    # Results are returned, never constructed.
    if not hasattr(value, "__dataclass_fields__"):
        parts.append(f"`{name}{signature(value)}`")
    parts.append(prose(value.__doc__))
    if inspect.isclass(value):
        parts.append("\n".join(members(value)))
    return [part for part in parts if part]


def page():
    parts = [
        "# API reference",
        "`make docs` writes this page from the docstrings. For `fastbias.cuda`, see "
        "[Run on a GPU](gpu.md#the-accumulator).",
    ]
    for suffix in MODULES:
        module = import_module(f"fastbias.{suffix}".rstrip("."))
        parts.append(f"## {module.__name__}")
        for name in module.__all__:
            parts += entry(name, getattr(module, name))
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(page(), encoding="utf-8")
