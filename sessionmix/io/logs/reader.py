"""Read a whole log in this process."""

from functools import partial
from inspect import signature
from typing import Any

from sessionmix._compute.threads import thread_map
from sessionmix._support.checks import check_threads
from sessionmix.io.logs.census import finish_piece, take_census
from sessionmix.io.logs.cleaning import Cleaner
from sessionmix.io.logs.options import PAGE_STATUSES, LogOptions, check_options
from sessionmix.io.logs.pieces import parse_piece
from sessionmix.io.logs.planning import plan_pieces
from sessionmix.io.logs.result import AccessLog


def read_log(
    paths: Any,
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
    n_threads: int | None = None,
) -> AccessLog:
    """Read web server access logs, and tell people's page views from the other requests.

    Needs the ``[logs]`` extra.

    Parameters
    ----------
    paths : path, glob or list of them
        Plain or gzip files. Rotated files, given in any order, are read oldest first.
    format : str or dict, default="auto"
        ``"auto"`` tells each file's format from its first lines. Otherwise ``"common"``,
        ``"combined"``, ``"w3c"``, ``"iis"``, ``"cloudfront"``, ``"alb"``, ``"elb"``, ``"caddy"``
        or ``"traefik"``; an Apache ``LogFormat`` or nginx ``log_format`` string; or, for JSON
        lines, a dict such as ``{"client": "ip", "time": "ts", "url": "request.uri"}``.
    user : str, default="address+agent"
        What makes one user: ``"address+agent"``, ``"address"``, or the name of a field, such as
        ``"remote_user"`` or ``"cookie_uid"``. Where that field is empty, address and agent serve.
    client : str, optional
        The field in which a proxy passes on the client's address, if it is not a usual one.
    hop : int, optional
        Which address is the client, in the list of those forwarded and then the one that
        connected: 0 is the first and -1 the last. By default it is the first public one.
    time_zone : str, default="UTC"
        The zone of times that are written without an offset.
    hosts : str or list of str, optional
        Keep only requests to these virtual hosts, and take them as one site. By default all are
        kept, and pages that are not on the busiest host start with their host's name.
    methods : str, list of str or None, default="GET"
        The methods of page views. None keeps all.
    statuses : list of int or None, default=(200, 201, 202, 203, 304)
        The status codes of page views. None keeps all.
    drop_assets : bool or list of str, default=True
        Drop images, styles, scripts, fonts, media and data files, or those with these extensions.
    drop_robots : bool, "user_agent" or "robots.txt", default=True
        Drop the requests of robots, known by their user agent and by fetching robots.txt, or by
        one of the two.
    robot_agents : str, optional
        A regular expression for further user agents to drop as robots.
    drop_cgi : bool, default=True
        Drop requests for CGI scripts.
    drop_paths : str, optional
        A regular expression for further paths to drop, such as ``"^/(api|admin)/"``.
    drop_queries : bool, default=False
        Drop requests that have a query string, instead of stripping it.
    keep_parameters : list of str, default=()
        The query parameters that are part of a page's name.
    n_threads : int, optional
        By default, the cores that the process may use. polars has its own threads besides.

    Returns
    -------
    AccessLog

    Raises
    ------
    ValueError
        If most lines of a file cannot be read, a line is over 1 MiB long, or a gzip file is
        damaged, or unpacks to more than 64 MiB and 200 times its size.

    Warns
    -----
    UserWarning
        If one address makes nearly all page views, as a proxy does.

    Examples
    --------
    >>> from sessionmix import read_log
    >>> path = getfixture("tmp_path") / "access.log"
    >>> _ = path.write_text(
    ...     '192.0.2.7 - - [01/Mar/2025:09:00:00 +0100] "GET /shop?ref=ad HTTP/1.1" 200 512\\n'
    ...     '192.0.2.7 - - [01/Mar/2025:09:00:01 +0100] "GET /logo.png HTTP/1.1" 200 90\\n'
    ... )
    >>> log = read_log(path)
    >>> log
    AccessLog(lines=2, page_view=1, asset=1)
    >>> log.page_views["page"].to_list()
    ['/shop']
    """
    options = check_options(locals())
    n_threads = check_threads(n_threads)
    parse = partial(parse_piece, cleaner=Cleaner(options))
    parsed = thread_map(parse, plan_pieces(paths, options), n_threads)
    batches = [batch for piece in parsed for batch in piece]
    census = take_census([batch.summary for batch in batches], options)
    return finish_piece(batches, census)


def log_options(**options: Any) -> LogOptions:
    """Check keyword arguments of :func:`read_log`, for those who drive the pieces themselves."""
    arguments = signature(read_log).bind(None, **options)
    arguments.apply_defaults()
    return check_options(arguments.arguments)
