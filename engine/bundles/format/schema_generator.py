"""Make the JSON Schemas from the models. Run this module to bring the shipped files up to date."""

import json
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema

from tracestore.engine.bundles.format import output_shapes
from tracestore.engine.bundles.format.models import Case, ToolFile
from tracestore.engine.bundles.format.rules import RESERVED
from tracestore.engine.bundles.format.schema_files import SCHEMA_NAMES, schema_path
from tracestore.engine.bundles.programs.definition import Program

Schema = dict[str, Any]


def _having(**members: Schema) -> Schema:
    return {"properties": members, "required": list(members)}


_TTY, _PIPE = _having(stdin_tty={"const": True}), _having(stdin_pipe={"const": True})
_TIMED = {"anyOf": [{"required": ["stdin_atime"]}, {"required": ["stdin_mtime"]}]}

# With each model, the rules between its members that a schema can state.
_MODELS: dict[str, tuple[type[BaseModel], Schema]] = {
    "tool": (ToolFile, {}),
    "case": (
        Case,
        {
            "allOf": [
                {"if": {"anyOf": [_TTY, _PIPE, _TIMED]}, "then": _having(stdin={"type": "string"})},
                {"not": {"allOf": [_TTY, _PIPE]}},
                {"not": {"allOf": [{"anyOf": [_TTY, _PIPE]}, _TIMED]}},
                {"properties": {"env": {"propertyNames": {"not": {"pattern": f"^({RESERVED.pattern})$"}}}}},
            ]
        },
    ),
    "program": (
        Program,
        {
            "if": _having(fixed_track={"type": "null"}),
            "then": _having(status={"const": "open-track-only"}),
            "else": _having(status={"const": "measured"}),
        },
    ),
    "branch-set": (output_shapes.BranchSet, {"dependentRequired": {"t_s": ["cases"], "cases": ["t_s"]}}),
    "replay": (output_shapes.Replay, {}),
    "signature-counts": (output_shapes.SignatureCounts, {}),
    "signatures-private": (output_shapes.SignaturesPrivate, {}),
}


class _Plain(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def dict_schema(self, schema: Any) -> Schema:
        made = super().dict_schema(schema)
        return made | {"additionalProperties": False} if "patternProperties" in made else made

    def tagged_union_schema(self, schema: Any) -> Schema:
        return {"oneOf": super().tagged_union_schema(schema)["oneOf"]}  # `discriminator` is OpenAPI's.

    def default_schema(self, schema: Any) -> Schema:
        return self.generate_inner(schema["schema"])  # A default is decoded, and so is not what a file would say.


def made_schema(name: str) -> str:
    model, rules = _MODELS[name]
    schema = model.model_json_schema(schema_generator=_Plain)
    heading = {"$schema": _Plain.schema_dialect, "title": schema["title"], "description": schema["description"]}
    return json.dumps(heading | schema | rules, indent=2) + "\n"


if __name__ == "__main__":
    for name in SCHEMA_NAMES:
        schema_path(name).write_text(made_schema(name), encoding="utf-8")
