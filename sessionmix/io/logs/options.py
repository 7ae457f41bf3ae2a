"""The checked arguments of ``read_log``."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from sessionmix._support.checks import check_choice, check_flag, check_integer
from sessionmix.io.logs import lazy_polars as pl
from sessionmix.io.logs.addresses import site_name
from sessionmix.io.logs.formats import resolve_format
from sessionmix.io.logs.layout import Layout

ASSET_EXTENSIONS = (
    *("css", "js", "mjs", "map", "wasm", "json", "xml", "webmanifest", "rss", "atom", "swf"),
    *("png", "jpg", "jpeg", "gif", "webp", "avif", "svg", "ico", "bmp", "tif", "tiff", "xbm"),
    *("woff", "woff2", "ttf", "otf", "eot", "axd", "cur", "vtt"),
    *("mp3", "mp4", "m4a", "m4s", "m4v", "m3u8", "ts", "ogg", "ogv", "wav", "webm", "mov"),
    *("mpg", "mpeg", "avi", "flv"),
)
PAGE_STATUSES = (200, 201, 202, 203, 304)
ROBOT_RULES = ("user_agent", "robots.txt")


@dataclass(frozen=True)
class LogOptions:
    """Plain data, which can be sent to another process. Make one with :func:`check_options`."""

    layout: Layout | None
    json_keys: tuple[str, ...]
    user: str
    client: str | None
    hop: int | None
    time_zone: str
    hosts: tuple[str, ...] | None
    methods: tuple[str, ...] | None
    statuses: tuple[int, ...] | None
    asset_extensions: tuple[str, ...]
    robot_rules: tuple[str, ...]
    robot_agents: re.Pattern[str] | None
    drop_cgi: bool
    drop_paths: re.Pattern[str] | None
    drop_queries: bool
    keep_parameters: tuple[str, ...]

    @property
    def user_field(self) -> str | None:
        """The field that names the user, if it is not made from the address."""
        return None if self.user in ("address+agent", "address") else self.user


def check_options(
    *,
    format: Any = "auto",
    user: str = "address+agent",
    client: str | None = None,
    hop: int | None = None,
    time_zone: str = "UTC",
    hosts: Any = None,
    methods: Any = "GET",
    statuses: Any = PAGE_STATUSES,
    drop_assets: Any = True,
    drop_robots: Any = True,
    robot_agents: str | None = None,
    drop_cgi: bool = True,
    drop_paths: str | None = None,
    drop_queries: bool = False,
    keep_parameters: Any = (),
) -> LogOptions:
    """Check the arguments that :func:`read_log` documents."""
    if isinstance(drop_assets, bool):
        drop_assets = ASSET_EXTENSIONS if drop_assets else ()
    if isinstance(drop_robots, bool):
        drop_robots = ROBOT_RULES if drop_robots else ()
    if statuses is not None:
        listed = statuses if isinstance(statuses, Iterable) else [statuses]
        statuses = tuple(check_integer("statuses", status, 0, 999) for status in listed)
    return LogOptions(
        layout=resolve_format(format),
        json_keys=tuple(format.values()) if isinstance(format, Mapping) else (),
        user=_text("user", user),
        client=None if client is None else _text("client", client),
        hop=None if hop is None else check_integer("hop", hop, -100, 100),
        time_zone=_time_zone(time_zone),
        hosts=None if hosts is None else tuple(map(site_name, check_texts("hosts", hosts))),
        methods=None if methods is None else tuple(map(str.upper, check_texts("methods", methods))),
        statuses=statuses,
        asset_extensions=tuple(
            extension.lower().lstrip(".") for extension in check_texts("drop_assets", drop_assets)
        ),
        robot_rules=tuple(
            check_choice("drop_robots", rule, ROBOT_RULES)
            for rule in check_texts("drop_robots", drop_robots)
        ),
        robot_agents=_pattern("robot_agents", robot_agents),
        drop_cgi=check_flag("drop_cgi", drop_cgi),
        drop_paths=_pattern("drop_paths", drop_paths),
        drop_queries=check_flag("drop_queries", drop_queries),
        keep_parameters=check_texts("keep_parameters", keep_parameters),
    )


def check_texts(name: str, value: Any) -> tuple[str, ...]:
    """Return a string, or a collection of strings, as a tuple."""
    is_collection = isinstance(value, Iterable) and not isinstance(value, str)
    return tuple(_text(name, text) for text in (value if is_collection else [value]))


def _text(name: str, value: Any) -> str:
    if not isinstance(value, str) or not value:
        raise TypeError(f"{name} got {value!r}. Pass text that is not empty.")
    return value


def _pattern(name: str, value: Any) -> re.Pattern[str] | None:
    if value is None:
        return None
    try:
        return re.compile(value if isinstance(value, re.Pattern) else _text(name, value))
    except re.error as error:
        raise ValueError(
            f"{name}={value!r} is not a regular expression ({error}). Escape special characters "
            "with a backslash."
        ) from error


def _time_zone(value: Any) -> str:
    try:
        if _text("time_zone", value) != "UTC":
            pl.Series([0]).cast(pl.Datetime).dt.replace_time_zone(value)
    except pl.exceptions.PolarsError as error:
        raise ValueError(
            f"time_zone={value!r} is not known. Pass a name such as 'Europe/Paris'."
        ) from error
    return value
