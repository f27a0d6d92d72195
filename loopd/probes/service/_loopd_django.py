"""Reads the routes of Django and its REST framework, for _loopd_routes.py. It makes no query."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib import import_module
from typing import Any

METHODS = ("get", "post", "put", "patch", "delete")
BUILT_IN = ("django.contrib.admin", "django.contrib.staticfiles", "django.views.static", "debug_toolbar")
MAX_DEPTH = 3
# By the name of a field's class, or of the nearest one that it inherits from. Forms and serializers share these names.
SCHEMAS = {
    "BooleanField": {"type": "boolean"},
    "NullBooleanField": {"type": "boolean"},
    "IntegerField": {"type": "integer"},
    "FloatField": {"type": "number"},
    "DictField": {"type": "object"},
    "JSONField": {"type": "object"},
    "CharField": {"type": "string"},
    **{
        f"{name}Field": {"type": "string", "format": form}
        for name, form in zip(
            ("Decimal", "Date", "DateTime", "Time", "Duration", "Email", "URL", "UUID", "File"),
            ("decimal", "date", "date-time", "time", "duration", "email", "uri", "uuid", "binary"),
        )
    },
}
BOUNDS = {"max_length": "maxLength", "min_length": "minLength", "max_value": "maximum", "min_value": "minimum"}

Json = dict[str, Any]


def routes(path_parameters: Callable[[Json], list[Json]]) -> Iterator[tuple[str, str, Json]]:
    for path, converters, view, is_admin in _patterns(import_module("django.urls").get_resolver(), "/", {}, False):
        kind = getattr(view, "cls", None) or getattr(view, "view_class", None)
        if "{format}" in path and hasattr(view, "cls"):
            continue  # the same route again, as /orders.json
        is_built_in = is_admin or getattr(kind or view, "__module__", "").startswith(BUILT_IN)
        for method in _methods(view, kind):
            operation = {"parameters": path_parameters(converters), "x-built-in": is_built_in}
            with suppress(Exception):  # a view may need a request before it can say more
                _describe(operation, method, view, kind)
            yield method, path, operation


def _patterns(resolver: Any, above: str, converters: Json, is_admin: bool) -> Iterator[tuple[str, Json, Any, bool]]:
    normalize = import_module("django.utils.regex_helper").normalize  # which `reverse` uses
    for each in resolver.url_patterns:
        path = above + re.sub(r"%\((\w+)\)s", r"{\1}", normalize(each.pattern.regex.pattern)[0][0])
        known = {**converters, **each.pattern.converters}
        if hasattr(each, "url_patterns"):
            yield from _patterns(each, path, known, is_admin or each.app_name == "admin")
        else:
            yield path, known, each.callback, is_admin


def _methods(view: Any, kind: Any) -> list[str]:
    if kind:
        handled = getattr(view, "actions", None) or [each for each in METHODS if hasattr(kind, each)]
        allowed = getattr(view, "initkwargs", {}).get("http_method_names", kind.http_method_names)
        is_alias = getattr(getattr(kind, "put", None), "__qualname__", "") == "ProcessFormView.put"
        return [each for each in handled if each in allowed and not (is_alias and each == "put")]
    while view:  # `require_http_methods` keeps them in its closure
        names = getattr(getattr(view, "__code__", None), "co_freevars", ())
        if "request_method_list" in names:
            return list(view.__closure__[names.index("request_method_list")].cell_contents)
        view = getattr(view, "__wrapped__", None)
    return ["get"]


def _describe(operation: Json, method: str, view: Any, kind: Any) -> None:
    takes_a_body = method in ("post", "put", "patch")
    if not hasattr(view, "cls"):
        if takes_a_body:
            schema = _object(kind(**view.view_initkwargs).get_form_class().base_fields, 0)
            operation["requestBody"] = {"content": {"application/x-www-form-urlencoded": {"schema": schema}}}
        return
    instance = kind(**view.initkwargs)
    action = getattr(view, "actions", {}).get(method)
    vars(instance).update(action=action, request=None, format_kwarg=None, args=(), kwargs={})
    serializer = getattr(instance, "serializer_class", None)
    with suppress(Exception):
        serializer = instance.get_serializer_class()
    holder = getattr(instance, "queryset", None)
    with suppress(AttributeError):
        operation["x-model"] = (getattr(serializer, "Meta", None) if holder is None else holder).model._meta.label  # type: ignore[union-attr]
    if takes_a_body and serializer:
        schema = _object(serializer(context={"request": None, "view": instance}).fields, 0)
        schema["required"] = [] if method == "patch" else schema["required"]
        media_type = min((each.media_type for each in instance.parser_classes), key=lambda name: "json" not in name)
        operation["requestBody"] = {"content": {media_type: {"schema": schema}}}
    elif method == "get" and (action == "list" or (not action and hasattr(instance, "list"))):
        for helper in filter(None, (instance.pagination_class, *instance.filter_backends)):
            with suppress(Exception):
                operation["parameters"] += helper().get_schema_operation_parameters(instance)


def _object(fields: Any, depth: int) -> Json:
    writable = {name: each for name, each in fields.items() if not getattr(each, "read_only", False)}
    writable = {name: each for name, each in writable.items() if type(each).__name__ != "HiddenField"}
    return {
        "type": "object",
        "properties": {name: _schema(each, depth) for name, each in writable.items() if depth < MAX_DEPTH},
        "required": [name for name, each in writable.items() if each.required],
    }


def _schema(field: Any, depth: int) -> Json:
    kinds = [each.__name__ for each in type(field).__mro__]
    if "ManyRelatedField" in kinds or "ListField" in kinds or "ListSerializer" in kinds:
        return {"type": "array", "items": _schema(getattr(field, "child_relation", None) or field.child, depth)}
    if "Serializer" in kinds:
        return _object(field.fields, depth + 1)
    if hasattr(field, "queryset"):  # its choices would be a query
        key = "url" if "HyperlinkedRelatedField" in kinds else getattr(field, "slug_field", "")
        return {"x-model": field.queryset.model._meta.label, "x-key": key} if field.queryset is not None else {}
    if "ChoiceField" in kinds:
        choices = {"enum": list(dict(field.choices))}
        return {"type": "array", "items": choices} if "MultipleChoiceField" in kinds else choices
    bounds = {keyword: getattr(field, name, None) for name, keyword in BOUNDS.items()}
    known = next((SCHEMAS[each] for each in kinds if each in SCHEMAS), {})
    return {**known, **{keyword: bound for keyword, bound in bounds.items() if isinstance(bound, (int, float))}}
