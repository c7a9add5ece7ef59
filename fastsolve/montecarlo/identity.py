"""Whether a store belongs to this sweep, as far as can be told without running a trial."""

from collections.abc import Callable
from typing import Any, NamedTuple

from fastsolve.montecarlo.cells import Seeding
from fastsolve.montecarlo.fingerprint import Fingerprint
from fastsolve.montecarlo.plan import PlannedCell
from fastsolve.montecarlo.store import Store

_PARTS_NAMED = 8


class Identity(NamedTuple):
    """What a store records of its sweep.

    `version` is the user's, or else the digest of the first trial function to write there.
    `digest` is "" if the user gave a version. It is None in a store of format 1, whose digests
    cannot be compared with today's.
    """

    trial: str
    version: str
    seed: int
    common: list[str]
    digest: str | None = None
    parts: dict[str, int] | None = None

    @classmethod
    def of(cls, trial: Callable[..., Any], version: Any, seeding: Seeding) -> "Identity":
        name, common = trial_name(trial), list(seeding.common)
        if version is not None:
            return cls(name, str(version), seeding.seed, common, "")
        found = Fingerprint(trial, name)
        return cls(name, found.digest, seeding.seed, common, found.digest, found.parts)

    @classmethod
    def stored_in(cls, store: Store) -> "Identity | None":
        fields = store.identity()
        return cls(**fields) if "trial" in fields else None


def trial_name(trial: Callable[..., Any]) -> str:
    return getattr(getattr(trial, "func", trial), "__name__", type(trial).__name__)


def agreed_seed(store: Store, seed: int, is_given: bool) -> int:
    """The sweep's seed. A new store records it at once, so that a second writer takes the same."""
    if Identity.stored_in(store) is None:
        with store.writing():
            recorded = store.identity()
            if not recorded or (is_given and "trial" not in recorded):
                store.set_identity({"seed": seed})
    return seed if is_given else store.identity()["seed"]


def refusal(store: Store, stored: Identity, difference: str) -> ValueError:
    return ValueError(
        f"store {store.path} {difference}. Use a new store; or, if you are sure that its results "
        f"still hold, pass version={stored.version!r} to resume it unchecked (a study file "
        "takes it in options, or by --set)"
    )


def require_same_sweep(store: Store, identity: Identity, cells: list[PlannedCell]) -> None:
    stored = Identity.stored_in(store)
    if stored is None:
        return
    if difference := _difference(stored, identity):
        raise refusal(store, stored, difference)
    sizes = {key: one.block_size for key, one in store.cells().items()}
    settings = [("seed", stored.seed, identity.seed), ("common", stored.common, identity.common)]
    settings += [
        ("block_size", sizes[one.key], one.block_size) for one in cells if one.key in sizes
    ]
    for name, old, new in settings:
        if old != new:
            raise ValueError(
                f"store {store.path} was made with {name}={old}, not {name}={new}; "
                f"pass that {name}, or use a new store"
            )


def _difference(stored: Identity, identity: Identity) -> str | None:
    made_by = f"was made by another trial function: {stored.trial}"
    if not identity.digest:  # the user gave a version
        is_same = identity.version == stored.version
        return (
            None if is_same else f"{made_by}, version {stored.version!r}, not {identity.version!r}"
        )
    if stored.digest in (None, identity.digest):
        return None
    if not stored.digest:
        return f"was made with version={stored.version!r}, and this call gives none"
    old, new = stored.parts or {}, identity.parts or {}
    changed = [name for name in new | old if old.get(name) != new.get(name)]
    more = " and more" * (len(changed) > _PARTS_NAMED)
    return f"{made_by}, which differs in {', '.join(changed[:_PARTS_NAMED]) or 'its code'}{more}"
