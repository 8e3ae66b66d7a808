"""The app behind `surefoot demo`: a refund desk on a SQLite shop.

With a model set, it runs like any other: `surefoot run surefoot.demo "Settle order 1003"`.
"""

from surefoot.demo.desk import (
    get_order,
    get_policy,
    get_ticket,
    refund,
    refund_desk,
    task_for,
    track_parcel,
)
from surefoot.demo.scripted import stand_in

__all__ = [
    "get_order",
    "get_policy",
    "get_ticket",
    "refund",
    "refund_desk",
    "stand_in",
    "task_for",
    "track_parcel",
]
