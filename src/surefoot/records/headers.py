"""Which values a model's secret headers have, in a process other than the one that stored it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from surefoot.records.models import Model


def chain(model: Model) -> tuple[Model, ...]:
    return (model, *model.fallback)


def header_digests(models: Iterable[Model]) -> set[str | None]:
    return {each.header_digest for model in models for each in chain(model) if each.header_names}


def with_headers_of(model: Model, others: Sequence[Model]) -> Model:
    """The model and its fallbacks, each with the header values of its counterpart in `others`."""
    first, *rest = (
        each.model_copy(update={"header_digest": other.header_digest})
        for each, other in zip(chain(model), others, strict=True)
    )
    return first.model_copy(update={"fallback": tuple(rest)})


def with_rotated_headers(model: Model, declared: Sequence[Model]) -> Model:
    """Where this process lacks the stored values: those that the model's owner declares today.

    If it declares several that would fit, none is chosen, and the call is refused.
    """

    def today(position: int, stored: Model) -> Model:
        if not stored.header_names or (stored.header_digest and stored.extra_headers):
            return stored
        alike = [
            (at, each)
            for other in declared
            for at, each in enumerate(chain(other))
            if (each.name, each.base_url, each.header_names)
            == (stored.name, stored.base_url, stored.header_names)
        ]
        fitting = [each for at, each in alike if at == position] or [each for _, each in alike]
        return fitting[0] if len({each.header_digest for each in fitting}) == 1 else stored

    return with_headers_of(model, [today(*each) for each in enumerate(chain(model))])
