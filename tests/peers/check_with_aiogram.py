"""Checks recorded Bot API traffic against aiogram's models. It runs in aiogram's environment."""

import json
import sys

from aiogram import methods
from aiogram.methods.base import Response
from aiogram.types import BufferedInputFile
from pydantic import BaseModel


def unknown_fields(value):
    """The models accept any further field, so a misspelt one has to be looked for."""
    if isinstance(value, list):
        return [name for each in value for name in unknown_fields(each)]
    if not isinstance(value, BaseModel):
        return []
    return [*(value.model_extra or ()), *unknown_fields([each for _, each in value])]


def check(name, given, reply):
    for field in {"document", "photo"} & given.keys():
        given[field] = BufferedInputFile(b"", given[field][0])
    method = getattr(methods, name[0].upper() + name[1:])
    assert method.__api_method__ == name
    both = [method.model_validate(given), Response[method.__returning__].model_validate(reply)]
    assert not unknown_fields(both), (name, unknown_fields(both))
    return name


print(json.dumps(sorted({check(*exchange) for exchange in json.load(sys.stdin)})))
