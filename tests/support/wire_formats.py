"""Writes a scripted answer as each API would, in one piece or as a stream of events."""

import json

START, MIDDLE = object(), object()
"""Places in a stream: before its first token, and halfway through what it says."""


def format_at(path):
    route = path.partition("?")[0].rpartition("/")[2]
    return {"responses": Responses, "messages": Messages}.get(route, ChatCompletions)


def _halves(text, event, *, marked=True):
    half = len(text) // 2
    return [event(text[:half]), *([MIDDLE] if marked else []), event(text[half:])]


def _tier(answer, request):
    return answer.service_tier or ("flex" if request.get("service_tier") == "flex" else "default")


def _counts(usage):
    """Input, the cached part of it, and output, if `usage` is in chat completions' words."""
    if usage and "prompt_tokens" in usage:
        cached = usage.get("prompt_tokens_details", {}).get("cached_tokens", 0)
        return usage["prompt_tokens"], cached, usage["completion_tokens"]


class ChatCompletions:
    @staticmethod
    def whole(answer, calls, request):
        message = {"role": "assistant", "content": answer.text}
        more = {
            "reasoning_content": answer.reasoning,
            "refusal": answer.refusal,
            "tool_calls": [
                {"id": id_, "type": "function", "function": {"name": name, "arguments": arguments}}
                for id_, name, arguments in calls
            ],
        }
        message |= {key: value for key, value in more.items() if value}
        reason = "length" if answer.cut_off else "tool_calls" if calls else "stop"
        return {
            "id": "c",
            "object": "chat.completion",
            "created": 1,
            "model": request["model"],
            "provider": "scripted",
            "service_tier": _tier(answer, request),
            "choices": [{"index": 0, "message": message, "finish_reason": reason}],
            "usage": answer.usage,
        }

    @staticmethod
    def events(whole, request):
        [choice] = whole["choices"]
        message, calls = choice["message"], choice["message"].get("tool_calls", [])
        head = whole | {"object": "chat.completion.chunk", "choices": [], "usage": None}

        def chunk(reason=None, **delta):
            return head | {"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}

        yield from (chunk(role="assistant"), START)
        for key in ("reasoning_content", "content", "refusal"):
            if text := message.get(key):
                marked = key != "reasoning_content"
                yield from _halves(text, lambda part, key=key: chunk(**{key: part}), marked=marked)
        for index, call in enumerate(calls):
            named = {"name": call["function"]["name"], "arguments": ""}
            yield chunk(tool_calls=[call | {"index": index, "function": named}])
            yield from _halves(
                call["function"]["arguments"],
                lambda part, n=index: chunk(
                    tool_calls=[{"index": n, "function": {"arguments": part}}]
                ),
                marked=call is calls[-1],
            )
        yield from (MIDDLE, chunk(choice["finish_reason"]))
        if whole["usage"] and request.get("stream_options", {}).get("include_usage"):
            yield head | {"usage": whole["usage"]}
        yield "[DONE]"


class Responses:
    @staticmethod
    def whole(answer, calls, request):
        output, usage = [], answer.usage
        if answer.reasoning:
            summary = [{"type": "summary_text", "text": answer.reasoning}]
            output += [
                {"type": "reasoning", "id": "rs", "summary": summary, "encrypted_content": "sealed"}
            ]
        said = {"type": "message", "id": "m", "role": "assistant", "status": "completed"}
        if answer.text:
            text = {"type": "output_text", "text": answer.text, "annotations": []}
            output += [said | {"content": [text]}]
        if answer.refusal:
            output += [said | {"content": [{"type": "refusal", "refusal": answer.refusal}]}]
        output += [
            {"type": "function_call", "id": f"fc_{i}", "call_id": i, "name": name, "arguments": a}
            for i, name, a in calls
        ]
        if counts := _counts(usage):
            read, cached, written = counts
            usage = {
                "input_tokens": read,
                "input_tokens_details": {"cached_tokens": cached},
                "output_tokens": written,
            }
        return {
            "id": "r",
            "object": "response",
            "created_at": 1,
            "model": request["model"],
            "service_tier": _tier(answer, request),
            "status": "incomplete" if answer.cut_off else "completed",
            "incomplete_details": {"reason": "max_output_tokens"} if answer.cut_off else None,
            "output": output,
            "usage": usage,
        }

    @staticmethod
    def events(whole, request):
        def event(kind, **fields):
            return {"type": f"response.{kind}", "sequence_number": 0, **fields}

        begun = {"status": "in_progress", "incomplete_details": None, "output": [], "usage": None}
        yield from (event("created", response=whole | begun), START)
        for index, item in enumerate(whole["output"]):
            place = {"item_id": item["id"], "output_index": index}
            if item["type"] == "reasoning":
                empty, kind, where = {"summary": []}, "reasoning_summary_text", "summary_index"
                text = item["summary"][0]["text"]
            elif item["type"] == "message":
                [content] = item["content"]
                empty, kind, where = {"content": []}, content["type"], "content_index"
                text = content.get("text") or content["refusal"]
            else:
                empty, kind, where = {"arguments": ""}, "function_call_arguments", None
                text = item["arguments"]
            place |= {where: 0} if where else {}
            yield event("output_item.added", output_index=index, item=item | empty)
            yield from _halves(
                text,
                lambda part, kind=kind, place=place: event(f"{kind}.delta", delta=part, **place),
                marked=item["type"] == "message" or (not where and item is whole["output"][-1]),
            )
            yield event("output_item.done", output_index=index, item=item)
        yield from (MIDDLE, event(whole["status"], response=whole))


class Messages:
    @staticmethod
    def whole(answer, calls, request):
        content, usage = [], answer.usage
        if answer.reasoning:
            content += [{"type": "thinking", "thinking": answer.reasoning, "signature": "sealed"}]
        if text := answer.text or answer.refusal:
            content += [{"type": "text", "text": text}]
        content += [
            {"type": "tool_use", "id": id_, "name": name, "input": _Input(arguments)}
            for id_, name, arguments in calls
        ]
        if counts := _counts(usage):
            read, cached, written = counts
            usage = {
                "input_tokens": read - cached,
                "cache_read_input_tokens": cached,
                "output_tokens": written,
            }
        reason = "max_tokens" if answer.cut_off else "tool_use" if calls else "end_turn"
        return {
            "id": "m",
            "type": "message",
            "role": "assistant",
            "model": request["model"],
            "content": content,
            "stop_reason": "refusal" if answer.refusal is not None else reason,
            "usage": usage or {"input_tokens": 0, "output_tokens": 0},
        }

    @staticmethod
    def events(whole, request):
        begun = {"content": [], "stop_reason": None, "usage": whole["usage"] | {"output_tokens": 1}}
        yield from ({"type": "message_start", "message": whole | begun}, START)
        for index, block in enumerate(whole["content"]):
            kind = block["type"]
            if kind == "tool_use":
                empty, delta, key = {"input": {}}, "input_json_delta", "partial_json"
                text = block["input"].text
            else:
                empty, delta, key, text = {kind: ""}, f"{kind}_delta", kind, block[kind]
            yield {"type": "content_block_start", "index": index, "content_block": block | empty}
            yield from _halves(
                text,
                lambda part, index=index, delta=delta, key=key: {
                    "type": "content_block_delta",
                    "index": index,
                    "delta": {"type": delta, key: part},
                },
                marked=kind == "text" or (kind == "tool_use" and block is whole["content"][-1]),
            )
            yield {"type": "content_block_stop", "index": index}
        yield MIDDLE
        yield {
            "type": "message_delta",
            "delta": {"stop_reason": whole["stop_reason"]},
            "usage": {"output_tokens": whole["usage"]["output_tokens"]},
        }
        yield {"type": "message_stop"}


class _Input(dict):
    """A call's arguments: an object in a whole reply, empty if they are cut; text in a stream."""

    def __init__(self, text):
        self.text = text
        try:
            super().__init__(json.loads(text))
        except ValueError:
            super().__init__()
