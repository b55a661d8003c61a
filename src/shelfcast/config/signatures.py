"""Expand a function's `**options` in its signature, for `help` and a notebook's completion."""

import re
from annotationlib import Format
from collections.abc import Callable
from inspect import Parameter, signature
from typing import Any

from shelfcast.config import keywords


def expand_option_signature[F: Callable[..., Any]](function: F) -> F:
    """Return `function`, whose signature now lists the keys of its `Unpack[...]` annotation.

    Each has the default None, which leaves the option to the settings file or to its default.
    """
    # Annotations are read as text, since a method's may name the class that is being defined.
    original = signature(function, annotation_format=Format.STRING)
    *parameters, options_parameter = original.parameters.values()
    options_type = getattr(keywords, re.findall(r"\w+", options_parameter.annotation)[-1])
    parameters += [
        Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in options_type.__annotations__.items()
        if name not in original.parameters
    ]
    vars(function)["__signature__"] = original.replace(parameters=parameters)
    return function
