"""Take an estimator apart into parameters, settings and fitted state, and put it together."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from sklearn.utils.metadata_routing import MetadataRequest

from sessionmix.io.storage.kinds import Fields, Kind, expect

_OUTPUT, _REQUESTS = "_sklearn_output_config", "_metadata_request"
_SETTINGS = {"transform_output": str, "metadata_requests": dict}


def own_estimator(
    name: str,
    cls: type,
    fitted: Mapping[str, Any],
    *,
    optional: Mapping[str, Any] | None = None,
    check: Callable[[Fields], None] | None = None,
    convert: Callable[[Fields], Fields] | None = None,
    cache: str | None = None,
) -> Kind:
    """Describe an estimator of this library.

    ``convert`` returns the parameters that are stored in another form, and ``cache`` names a dict
    that starts empty after loading. An attribute that is not described is refused: dropping it
    could change the model, and storing it could store sessions.
    """
    parameters = dict.fromkeys(inspect.signature(cls).parameters, object)

    def take(estimator: Any) -> Fields:
        state = estimator.__getstate__()
        fields = {key: value for key, value in state.items() if _is_part_of_model(key)}
        fields.pop(cache, None)
        return fields | _settings_of(estimator) | (convert(fields) if convert else {})

    def make(fields: Fields) -> Any:
        estimator: Any = object.__new__(cls)
        state = {key: value for key, value in fields.items() if key not in _SETTINGS}
        if cache and fitted.keys() <= state.keys():
            state[cache] = {}
        estimator.__setstate__(state)
        return _with_settings(estimator, fields)

    return Kind(name, cls, take, make, parameters, fitted, {**(optional or {}), **_SETTINGS}, check)


def sklearn_object(name: str, cls: type, parameters: str) -> Kind:
    """Describe one of scikit-learn's objects whose whole state is its public ``parameters``."""
    names = parameters.split()

    def take(instance: Any) -> Fields:
        state = vars(instance) | vars(instance).get("cvargs", {})  # as repeated splitters keep them
        return {key: state[key] for key in names} | _settings_of(instance)

    def make(fields: Fields) -> Any:
        return _with_settings(cls(**{key: fields[key] for key in names}), fields)

    return Kind(name, cls, take, make, dict.fromkeys(names, object), optional=_SETTINGS)


def _is_part_of_model(attribute: str) -> bool:
    is_callback = attribute.startswith("_") and "callback" in attribute
    return not is_callback and attribute not in ("labels_", _OUTPUT, _REQUESTS)


def _settings_of(estimator: Any) -> Fields:
    """Return what ``set_output`` and the ``set_*_request`` methods have set."""
    state, settings = vars(estimator), {}
    if output := state.get(_OUTPUT, {}).get("transform"):
        settings["transform_output"] = _checked_output(output)
    if _REQUESTS in state:
        methods = {key: value for key, value in vars(state[_REQUESTS]).items() if key != "owner"}
        settings["metadata_requests"] = {
            key: method.requests for key, method in methods.items() if method.requests
        }
    return settings


def _with_settings(estimator: Any, fields: Fields) -> Any:
    if "transform_output" in fields:
        setattr(estimator, _OUTPUT, {"transform": _checked_output(fields["transform_output"])})
    if "metadata_requests" in fields:
        request = MetadataRequest(owner=estimator)
        for method, aliases in fields["metadata_requests"].items():
            for parameter, alias in aliases.items():
                vars(request)[method].add_request(param=parameter, alias=alias)
        setattr(estimator, _REQUESTS, request)
    return estimator


def _checked_output(output: Any) -> Any:
    # The name of a library that a later transform imports.
    expect(output in ("default", "pandas", "polars"), f"the output {output!r:.80} is not known")
    return output
