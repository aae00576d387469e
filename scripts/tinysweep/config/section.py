"""What every part of the config shares: unknown keys are errors, and plain slips mean what they plainly mean."""

from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, model_validator

T = TypeVar("T")


def _as_list(value: object) -> object:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return value if isinstance(value, list | tuple) else [value]


# A list, which may also be written as one item or as "a,b".
Many = Annotated[tuple[T, ...], BeforeValidator(_as_list)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _empty_means_default(cls, fields: Any) -> Any:
        if isinstance(fields, dict):
            return {key: value for key, value in fields.items() if value is not None or key not in cls.model_fields}
        return fields
