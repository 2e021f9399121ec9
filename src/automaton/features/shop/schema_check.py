"""Checks JSON against a schema. Run as a program, it checks standard input against its argument.

It imports nothing of the runtime's, so that it starts at once.
"""

import resource
import sys

import jsonschema_rs

_MOST_CHARACTERS = 300
_MOST_MEMORY_BYTES = 2**30


def validator(schema: str) -> jsonschema_rs.JsonTextValidator:
    """Fetch nothing, and match patterns in linear time, since the text is a stranger's."""
    linear = jsonschema_rs.RegexOptions()
    return jsonschema_rs.JsonTextValidator(schema, pattern_options=linear, offline=True)


def problem_with(schema: str, text: bytes) -> str:
    """Say what is wrong with the text, or nothing."""
    try:
        validator(schema).validate(text)
    except jsonschema_rs.ValidationError as error:
        place, message = "/".join(map(str, error.instance_path)), error.message
        if len(message) > _MOST_CHARACTERS:  # It starts with the value, and ends with the rule.
            message = f"{message[:100]}…{message[100 - _MOST_CHARACTERS :]}"
        return f"does not fit its schema{f' at {place[:100]}' if place else ''}: {message}"
    except ValueError as error:
        return f"is not JSON: {str(error)[:_MOST_CHARACTERS]}"
    return ""


if __name__ == "__main__":
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_DATA, (_MOST_MEMORY_BYTES, _MOST_MEMORY_BYTES))
    problem = problem_with(sys.argv[1], sys.stdin.buffer.read())
    sys.stdout.buffer.write(problem.encode(errors="replace"))
