"""Telling the user of a light install what needs the full one."""

from kb.errors import need_full_install

__all__ = ["need_full_install"]
