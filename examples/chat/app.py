"""A chat with SmolLM2, whose answer streams as it is made. See the README."""

import itertools
import json
from pathlib import Path
from typing import Any

from llama import Llama
from tokenizer import Tokenizer
from warpbox import safetensors
from warpbox.http import Request, Response

SYSTEM = {"role": "system", "content": "You are a helpful AI assistant named SmolLM, trained by Hugging Face"}
DEFAULTS = {"messages": [], "max_tokens": 256, "temperature": 0.2, "seed": None}
MOST_BYTES = 32 << 10

# A warm instance runs this once. The weights go from the file to the GPU, where instances share them.
config = json.loads(Path("config.json").read_bytes())
model = Llama(config, safetensors.load_file("model.safetensors"))
tokenizer = Tokenizer("tokenizer.json")
START = tokenizer.ids["<|im_start|>"]
END = tokenizer.ids["<|im_end|>"]


def handle(request: Request) -> Response:
    if request.method == "GET" and request.path == "/ready":
        return Response(status=204)
    if request.method != "POST":
        return Response({"error": "send the message in a POST"}, 405, {"allow": "POST"})
    body = request.stream.read(MOST_BYTES + 1)
    if len(body) > MOST_BYTES:
        return Response({"error": f"the body is over {MOST_BYTES} bytes; send a shorter chat"}, 413)
    try:
        options = options_in(body.decode("utf-8-sig"), request.headers.get("content-type", ""))
        prompt = prompt_for(options["messages"])
    except ValueError as error:
        return Response({"error": str(error)}, 400)
    room = config["max_position_embeddings"] - len(prompt)
    if room <= 0:
        return Response({"error": f"{len(prompt)} tokens leave no room to answer; send a shorter chat"}, 413)

    tokens = model.generate(prompt, options["temperature"], options["seed"])
    answer = itertools.islice(iter(tokens.__next__, END), min(options["max_tokens"], room))
    # Without `nosniff`, a browser holds back the start of a stream of text.
    headers = {"content-type": "text/plain; charset=utf-8", "x-content-type-options": "nosniff"}
    return Response(tokenizer.decode(answer), headers=headers)


def options_in(body: str, content_type: str) -> dict[str, Any]:
    if content_type.split(";")[0].strip().lower() != "application/json":
        return DEFAULTS | {"messages": [{"role": "user", "content": body}]}
    given = json.loads(body)
    if not isinstance(given, dict) or not given.keys() <= DEFAULTS.keys():
        raise ValueError(f"send an object with some of {', '.join(DEFAULTS)}")
    options: dict[str, Any] = DEFAULTS | given
    if type(options["max_tokens"]) is not int or options["max_tokens"] < 1:
        raise ValueError("`max_tokens` must be a whole number from 1")
    if type(options["temperature"]) not in (int, float) or not 0 <= options["temperature"] <= 2:
        raise ValueError("`temperature` must be a number from 0 to 2")
    if options["seed"] is not None and (type(options["seed"]) is not int or options["seed"] < 0):
        raise ValueError("`seed` must be a whole number from 0")
    return options


def prompt_for(messages: Any) -> list[int]:
    """The model's template for a chat."""
    match messages:
        case [{"role": "system"}, *_]:
            pass
        case [_, *_]:
            messages = [SYSTEM, *messages]
        case _:
            raise ValueError("`messages` must be a list of at least one")
    prompt = []
    for message in messages:
        match message:
            case {"role": "system" | "user" | "assistant" as role, "content": str(content)}:
                prompt += [START, *tokenizer.encode(f"{role}\n{content}"), END, *tokenizer.encode("\n")]
            case _:
                raise ValueError("a message has a `role` of system, user or assistant, and text as `content`")
    return [*prompt, START, *tokenizer.encode("assistant\n")]
