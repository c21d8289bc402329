"""Knowing rows again, so that a bandit is not judged on what it has learned."""

from __future__ import annotations

from typing import Any, TypeAlias

from ..models import Feedback

Seen: TypeAlias = Any


def with_rows(seen: Seen | None, feedback: Feedback) -> Seen:
    return seen
