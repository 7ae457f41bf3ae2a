"""A site's text and links, from a mirrored folder or a crawl."""

from sessionmix.io.sites.crawler import crawl_site
from sessionmix.io.sites.mirror import read_site

__all__ = ["crawl_site", "read_site"]
