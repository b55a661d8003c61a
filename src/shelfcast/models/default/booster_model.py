"""A trained LightGBM booster, held as text so that forecasting does not import LightGBM."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from shelfcast.arrays import Floats
from shelfcast.models.default.tree_inference import BitParallelForest
from shelfcast.models.openmp_isolation import call_with_openmp_isolation
from shelfcast.runtime.system import wrap_native_import


@dataclass(frozen=True)
class BoosterModel:
    """Boosted trees. `forest` scores them, and only explanations call LightGBM itself."""

    model_string: str  # The result of `lightgbm.Booster.model_to_string`.

    @cached_property
    def forest(self) -> BitParallelForest:
        """The trees of `model_string`, parsed for bit-parallel evaluation."""
        return BitParallelForest.from_model_string(self.model_string)

    def predict(self, matrix: Floats, **options: Any) -> Any:
        """Return the result of `lightgbm.Booster.predict` for `matrix` [row, feature]."""
        return self._call_lightgbm("predict", matrix, **options)

    def get_feature_importance(self, importance_type: str = "split") -> Any:
        """Return LightGBM's [feature] importance of `importance_type`: `split` or `gain`."""
        return self._call_lightgbm("feature_importance", importance_type)

    def _call_lightgbm(self, method_name: str, *args: Any, **options: Any) -> Any:
        return call_with_openmp_isolation(
            "lightgbm", _call_booster_method, self.model_string, method_name, args, options
        )


def _call_booster_method(
    model_string: str, method_name: str, args: tuple[Any, ...], options: dict[str, Any]
) -> Any:
    with wrap_native_import():
        import lightgbm

    return getattr(lightgbm.Booster(model_str=model_string), method_name)(*args, **options)
