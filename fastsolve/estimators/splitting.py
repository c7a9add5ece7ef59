"""The folds of a cross-validated estimator, and the routing of metadata to its splitter."""

from typing import Any

from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing


class CrossValidated(BaseEstimator):
    cv: Any

    # The splitter asks for `groups`; the estimator only hands them on.
    __metadata_request__fit = {"groups": False}  # noqa: RUF012

    def get_metadata_routing(self) -> Any:
        # Counts and lists of folds ask for nothing, and check_cv would use up a generator of folds.
        splitter = self.cv if hasattr(self.cv, "split") else check_cv()
        mapping = MethodMapping().add(caller="fit", callee="split")
        router = MetadataRouter(owner=self).add_self_request(self)
        return router.add(splitter=splitter, method_mapping=mapping)

    def _folds(
        self, X: Any, y: Any, groups: Any, metadata: dict[str, Any], **own_metadata: Any
    ) -> list[Any]:
        """The (train, test) rows. `own_metadata` is `fit`'s, which a splitter may want as well."""
        for_splitter = {} if groups is None else {"groups": groups}
        if get_config()["enable_metadata_routing"]:
            for_splitter |= process_routing(self, "fit", **metadata, **own_metadata).splitter.split
        elif metadata:
            raise ValueError(
                f"Passing {', '.join(metadata)} to {type(self).__name__}.fit is only supported if "
                "enable_metadata_routing=True, which you can set with sklearn.set_config"
            )
        return list(check_cv(self.cv).split(X, y, **for_splitter))
