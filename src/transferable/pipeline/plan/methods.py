"""Resolution of a method name in params.yaml to an estimator and its hyperparameters."""

from dataclasses import dataclass

from transferable.errors import InputError, check_choice
from transferable.methods.registry import PACKAGE, get_method_class, method_names
from transferable.model.estimator import BaseAdaptationClassifier
from transferable.pipeline.plan.params import MethodConfig, Overrides, Params, add_error_location
from transferable.pipeline.plan.schema import Settings
from transferable.training.loop import CACHED_FEATURES_NOTE
from transferable.utils.code_hash import REGISTRY, find_imported_files

ALL_METHODS_KEY = "all"


@dataclass(frozen=True)
class ResolvedMethod:
    method: str
    estimator: type[BaseAdaptationClassifier]
    settings: Settings
    title: str
    config: MethodConfig

    @property
    def modules(self) -> list[str]:
        """The method's module and, if it imports the registry, those that its settings name."""
        module = f"{PACKAGE}.{self.method}"
        names = method_names() if REGISTRY in find_imported_files(module) else []
        return [module, *(f"{PACKAGE}.{name}" for name in names if name in self.settings.values())]

    def build_note(self, on_features: bool, has_backbone: bool = True) -> str:
        """Join the class's note, which a subclass does not inherit, and the configured one."""
        class_note = vars(self.estimator).get("note", "") if on_features else ""
        if not has_backbone:
            class_note = class_note.replace(CACHED_FEATURES_NOTE, "").strip("; ")
        return "; ".join(filter(None, [class_note, self.config.note]))


def resolve_method(params: Params, name: str, scopes: dict[str, Overrides]) -> ResolvedMethod:
    """Resolve the settings of the method or variant `name`.

    They start as the defaults. For the method and then each variant, its entry under `methods` is
    applied, followed by each of `scopes`, whose keys are paths in params.yaml.
    """
    lineage = _resolve_lineage(params, name)
    method, estimator = lineage[0], get_method_class(lineage[0])
    settings = estimator.validate_params({})
    del settings["random_state"]
    layers = {"precision": {"precision": params.precision} if "precision" in settings else {}}
    for ancestor in lineage:
        layers[f"methods.{ancestor}"] = params.get_method_config(ancestor).model_extra or {}
        for scope, overrides in scopes.items():
            if ancestor == method:
                shared = overrides.settings.get(ALL_METHODS_KEY, {})
                declared = {key: value for key, value in shared.items() if key in settings}
                layers[f"{scope}.settings.{ALL_METHODS_KEY}"] = declared
            layers[f"{scope}.settings.{ancestor}"] = overrides.settings.get(ancestor, {})
    for key_path, layer in layers.items():
        with add_error_location(key_path):
            if "random_state" in layer:
                raise InputError("Set `seeds` instead of random_state.")
            validated = estimator.validate_params(layer)
        settings |= {key: validated[key] for key in layer}
    config = params.get_method_config(name)
    title = config.title or (name == method and vars(estimator).get("title")) or name
    return ResolvedMethod(method, estimator, settings, title, config)


def check_overrides(params: Params, scope: str, overrides: Overrides) -> None:
    """Validate every name in `overrides`, including those of methods that no study lists."""
    for name, settings in overrides.settings.items():
        with add_error_location(scope, "settings", name):
            if name != ALL_METHODS_KEY:
                resolve_method(params, name, {scope: overrides})
                continue
            defaults = (get_method_class(method).validate_params({}) for method in method_names())
            valid_keys = sorted(set().union(*defaults) - {"random_state"})
            for key in settings:
                check_choice(key, valid_keys, "setting")


def _resolve_lineage(params: Params, name: str) -> list[str]:
    """Return the method that `name` is a variant of, followed by each variant down to `name`."""
    lineage = [name]
    while parent := params.get_method_config(lineage[0]).variant_of:
        if parent in lineage:
            raise InputError(f"{name} is a variant of itself. Set variant_of to another method.")
        lineage.insert(0, parent)
    variants = [key for key, config in params.methods.items() if config and config.variant_of]
    check_choice(lineage[0], method_names() + variants, "method")
    return lineage
