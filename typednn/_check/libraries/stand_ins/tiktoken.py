"""tiktoken."""

from typing import Any

from typednn._check.libraries.primitives import host_call, host_data, many, unknown

call_other = host_call


class Encoding:
    def __init__(self, *about: object, **settings: object) -> None:
        pass

    def __getattr__(self, name: str) -> Any:
        return host_data()

    def encode(self, text: object, **settings: object) -> Any:
        return many(unknown("int"))

    encode_ordinary = encode


def get_encoding(encoding_name: object) -> Encoding:
    return Encoding()


encoding_for_model = get_encoding
