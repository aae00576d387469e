"""Writes config.schema.yaml from the config's models. Run it after changing one."""

import inspect
import re
from collections.abc import Iterable
from typing import Any

import yaml
from pydantic.json_schema import GenerateJsonSchema

from tinysweep.config.files import WORKFLOW
from tinysweep.config.settings import Settings
from tinysweep.config.workloads import DTYPE_NAMES, RANGE

Schema = dict[str, Any]
HEADING = "# Made by scripts/write_schema.py. It checks keys and types; tinysweep itself checks the rest.\n"
# Snakemake's --config gives numbers and truth values as text, and so does YAML for 1e-5.
NUMBER = r"^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$"
LIMITS = {"gt": "exclusiveMinimum", "ge": "minimum", "le": "maximum"}
TRUTHS = ("true", "false", "yes", "no", "on", "off")


def _any_case(words: Iterable[str]) -> str:
    return "^(" + re.sub("[a-z]", lambda letter: f"[{letter[0]}{letter[0].upper()}]", "|".join(words)) + ")$"


def _either(*forms: Schema) -> Schema:
    flat = [each for form in forms for each in (form["anyOf"] if list(form) == ["anyOf"] else [form])]
    return {"anyOf": [form for place, form in enumerate(flat) if form not in flat[:place]]}


def _text(pattern: str) -> Schema:
    return {"type": "string", "pattern": pattern}


# By name: what a validator or a model takes besides its own type.
SHORT_FORMS: dict[str, Schema] = {
    "_all_threads": _text(_any_case(["all"])),
    "_joined": {"type": ["array", "number"]},
    "_sizes": _text(RANGE),
    "_safe_name": {"type": "integer"},
    "_usable_folder": {"type": "number"},
    "_number_if_possible": {"type": "boolean"},
    "str": {"type": "number"},
    "OptList": {"type": ["array", "string"], "items": {"type": "string"}},
}


def _comments(model: type) -> dict[str, str]:
    source = "".join(inspect.getsource(each) for each in model.__mro__[::-1] if each.__module__.startswith("tinysweep"))
    return {key: text.replace("None", "unset") for key, text in re.findall(r"^    (\w+): .*  # (.*)", source, re.M)}


class UsersSchema(GenerateJsonSchema):
    """For a file that is yet to be merged over the defaults, so no key is required."""

    def field_is_required(self, field: Any, total: bool) -> bool:
        return False

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def generate_inner(self, schema: Any) -> Schema:
        """pydantic leaves limits that follow a validator in its own words. Lengths would not suit the short forms."""
        made = super().generate_inner(schema)
        return {LIMITS.get(key, key): value for key, value in made.items() if not key.endswith("Length")}

    def default_schema(self, schema: Any) -> Schema:
        """No default: `snakemake.utils.validate` would fill it in, over that of config.yaml."""
        return self.generate_inner(schema["schema"])

    def model_schema(self, schema: Any) -> Schema:
        model = schema["cls"]
        fields, comments = super().model_schema(schema)["properties"], _comments(model)
        keys = {
            key: ({"description": comments[key]} if key in comments else {}) | _either(form, {"type": "null"})
            for key, form in fields.items()
        }
        section = {"type": "object", "additionalProperties": False, "properties": keys}
        return _either(section, SHORT_FORMS[model.__name__]) if model.__name__ in SHORT_FORMS else section

    def function_before_schema(self, schema: Any) -> Schema:
        own, name = self.generate_inner(schema["schema"]), schema["function"]["function"].__name__
        return _either(own, SHORT_FORMS[name]) if name in SHORT_FORMS else own

    def tagged_union_schema(self, schema: Any) -> Schema:
        """A change to a shipped definition names no `kind`, and so may fit several."""
        return _either(*map(self.generate_inner, schema["choices"].values()))

    def dict_schema(self, schema: Any) -> Schema:
        """With no pattern for the keys, which YAML may give as numbers."""
        return {"type": "object", "additionalProperties": self.generate_inner(schema["values_schema"])}

    def tuple_schema(self, schema: Any) -> Schema:
        """Also one item, or text such as `a,b` and `1x3x8x8`."""
        item = _either(*map(self.generate_inner, schema["items_schema"]))
        item = item["anyOf"][0] if len(item["anyOf"]) == 1 else item
        return _either({"type": "array", "items": item}, item, _text("[,x×]"))

    def literal_schema(self, schema: Any) -> Schema:
        words = schema["expected"]
        others = [*DTYPE_NAMES] if "float32" in words else [rf"\.{word}" for word in words] if "pdf" in words else []
        return _either({"enum": words}, _text(_any_case([*words, *others])))

    def int_schema(self, schema: Any) -> Schema:
        return {"type": ["integer", "string"], "pattern": NUMBER}

    def float_schema(self, schema: Any) -> Schema:
        return {"type": ["number", "string"], "pattern": NUMBER}

    def bool_schema(self, schema: Any) -> Schema:
        return {"type": ["boolean", "string"], "pattern": _any_case(TRUTHS)}


def schema_text() -> str:
    schema = {"$schema": UsersSchema.schema_dialect, **Settings.model_json_schema(schema_generator=UsersSchema)}
    return HEADING + yaml.safe_dump(schema, sort_keys=False, default_flow_style=None, allow_unicode=True, width=116)


if __name__ == "__main__":
    (WORKFLOW / "config.schema.yaml").write_text(schema_text(), "utf-8")
