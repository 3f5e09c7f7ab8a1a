"""The plans of one benchmark's extract, train, analyse and report stages."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from transferable.datasets.catalogue import CATALOGUE
from transferable.datasets.tasks import TARGET_SUFFIX, join_tasks
from transferable.encoders.weights import (
    find_model_directory,
    get_backbone_revision,
    is_dual_encoder,
)
from transferable.errors import InputError, check_choice
from transferable.pipeline.analysis_plan import ANALYSES_PACKAGE, AnalysisSettings
from transferable.pipeline.extract import RECIPES_PACKAGE
from transferable.pipeline.paths import REPORT_PLAN_DIRECTORY
from transferable.pipeline.plan import schema
from transferable.pipeline.plan.cache_keys import CODE_KEY_SUFFIX, build_cache_key
from transferable.pipeline.plan.methods import ResolvedMethod, check_overrides, resolve_method
from transferable.pipeline.plan.params import Overrides, Params, add_error_location
from transferable.report import records
from transferable.utils.module_discovery import find_module


class PlanFiles(dict[Path, Any]):
    """The JSON content of each file that the plan stage writes, by path."""

    def add_stage(self, plan: schema.StagePlan, names: list[str], *code: str) -> None:
        """Add the `plan` of the stage `names`, and the key on `code`: its script and modules."""
        self[path := plan.get_path(*names)] = plan.model_dump()
        self[path.with_suffix(CODE_KEY_SUFFIX)] = build_cache_key(*code)


def get_dataset_settings(params: Params, name: str) -> schema.Settings:
    if name in params.custom_datasets:
        return params.custom_datasets[name].model_dump()
    with add_error_location("datasets", name):
        check_choice(name, list(CATALOGUE), "data set")
        return CATALOGUE[name].settings(**params.datasets[name] or {}).model_dump()


class BenchmarkPlanner:
    """Validates the benchmark `name`, and adds the plans of its stages to `files`."""

    def __init__(self, params: Params, name: str, files: PlanFiles):
        self.params, self.name, self.files = params, name, files
        self.config = config = params.benchmarks[name]
        self.studies = {key: s for key, s in params.studies.items() if name in s.benchmarks}
        check_overrides(params, f"benchmarks.{name}", config)
        dataset: Any = params.custom_datasets.get(config.dataset) or CATALOGUE[config.dataset]
        self.development = getattr(dataset, "development", ())
        with add_error_location("benchmarks", name, "tasks"):
            requested = [join_tasks(task, dataset.tasks) for task in config.tasks or []]
        joined = [task for task in requested if len(task.sources) > 1]
        self.tasks = [t for t in dataset.tasks if not requested or t in requested] + joined
        if config.classes:
            self.tasks = [
                replace(t, target=t.target + TARGET_SUFFIX, scored=t.scored + TARGET_SUFFIX)
                for t in self.tasks
            ]
        with add_error_location("benchmarks", name, "features"):
            settings = dict(config.features)
            recipe = settings.pop("recipe", "frozen")
            module = find_module(RECIPES_PACKAGE, recipe, "feature recipe")
            if getattr(dataset, "kind", module.READS) != module.READS:
                raise InputError(f"{recipe} reads {module.READS}, not {dataset.kind}.")
            if (recipe == "end_to_end" and (joined or config.classes)) or (
                recipe == "finetuned" and joined
            ):
                raise InputError(
                    f"{recipe} does not support {'several sources' if joined else '`classes`'}."
                    " Use the recipe `frozen`."
                )
            if "precision" in module.Settings.model_fields:
                settings.setdefault("precision", params.precision)
            features = module.Settings(**settings).model_dump()
        self.is_end_to_end, self.has_backbone = recipe == "end_to_end", module.READS == "images"
        datasets = {config.dataset: get_dataset_settings(params, config.dataset)}
        self.inputs = schema.FeatureInputs(
            dataset=datasets, recipe=recipe, features=features, classes=config.classes
        )
        backbones = features.get("backbone", [])
        # The pinned revisions of Hub backbones are constants, which the code key covers.
        for backbone in [backbones] if isinstance(backbones, str) else backbones:
            if find_model_directory(backbone) and (digest := get_backbone_revision(backbone)):
                self.inputs.revisions[backbone] = digest

    def add_plans(self) -> None:
        recipe = self.inputs.recipe
        features = schema.FeaturePlan(
            on=bool(self.studies),
            dataset=self.config.dataset,
            recipe=recipe,
            settings=self.inputs.features,
            sources=sorted({task.source for task in self.tasks}) if recipe == "finetuned" else [],
            revisions=self.inputs.revisions,
            classes=self.config.classes,
        )
        self.files.add_stage(features, [self.name], "extract", f"{RECIPES_PACKAGE}.{recipe}")
        methods: dict[str, Any] = {}
        analyses = {}
        for key, study in self.studies.items():
            with add_error_location("studies", key, "methods"):
                methods |= {name: self._plan_training(name) for name in study.methods}
        for kind, config in self.params.analyses.items():
            with add_error_location("analyses", kind):
                settings = find_module(ANALYSES_PACKAGE, kind, "analysis").Settings(**config)
                if self.name in settings.benchmarks:
                    analyses[kind] = self._plan_analysis(kind, settings)
        self.files[REPORT_PLAN_DIRECTORY / f"{self.name}.json"] = records.BenchmarkPlan(
            **self.config.model_dump(include={"latex", "note", "dataset"}),
            name=self.name,
            title=self.config.title or self.name,
            on=features.on,
            is_open_set=bool(self.config.classes and self.config.classes.is_open),
            tasks=self.tasks,
            development=[task.name for task in self.tasks if task.name in self.development],
            methods=methods,
            analyses=analyses,
        ).model_dump()

    def _get_scopes(self, method: str) -> dict[str, Overrides]:
        """Return the sections that may override `method`, from lowest to highest priority."""
        studies = {f"studies.{k}": s for k, s in self.studies.items() if method in s.methods}
        return {f"benchmarks.{self.name}": self.config, **studies}

    def _describe_method(self, method: ResolvedMethod) -> records.MethodDescription:
        note = method.build_note(not self.is_end_to_end, self.has_backbone)
        return records.MethodDescription(title=method.title, note=note)

    def _plan_training(self, name: str) -> records.PlannedMethod:
        """Add the train stage of the method `name`, and return its entry in the report plan."""
        scopes = self._get_scopes(name)
        method = resolve_method(self.params, name, scopes)
        if self.is_end_to_end and not method.estimator.takes_images:
            raise InputError(f"{name} requires features, but {self.name} is end_to_end.")
        backbone = self.inputs.features.get("backbone") if self.inputs.recipe == "frozen" else None
        has_names = isinstance(backbone, str) and is_dual_encoder(backbone)
        if method.config.from_class_names and not has_names:
            raise InputError(
                f"{name} needs a frozen CLIP or SigLIP backbone, unlike {self.name}'s."
            )
        seeds = [self.params.seeds, *(scope.seeds for scope in scopes.values() if scope.seeds)][-1]
        plan = schema.TrainPlan(
            method=method.method,
            settings=method.settings,
            tasks=self.tasks,
            inputs=self.inputs,
            from_class_names=method.config.from_class_names,
            seeds=seeds if method.estimator.stochastic else [0],
        )
        plan.fingerprint = plan.compute_fingerprint()
        script = "train_end_to_end" if self.is_end_to_end else "train"
        self.files.add_stage(plan, [self.name, name], script, *method.modules)
        return records.PlannedMethod(
            **self._describe_method(method).model_dump(),
            latex=method.config.latex,
            is_upper_bound=method.estimator.is_upper_bound,
            seeds=len(seeds) if method.estimator.stochastic else None,
            fingerprint=plan.fingerprint,
        )

    def _plan_analysis(self, kind: str, settings: AnalysisSettings) -> records.PlannedAnalysis:
        """Add the stage of the analysis `kind`, and return its entry in the report plan."""
        if (self.is_end_to_end and not settings.takes_images) or not self.studies:
            raise InputError(f"{self.name} has no features: it is end_to_end, or in no study.")
        methods = {n: resolve_method(self.params, n, self._get_scopes(n)) for n in settings.methods}
        if bounds := [name for name, method in methods.items() if method.estimator.is_upper_bound]:
            raise InputError(f"{bounds[0]} needs target labels, which no analysis fits on.")
        if names := [name for name, method in methods.items() if method.config.from_class_names]:
            raise InputError(f"{names[0]} has from_class_names, which no analysis supports.")
        seeds = self.config.seeds or self.params.seeds
        plan = schema.AnalysisStagePlan(
            dataset=self.config.dataset,
            settings=settings.model_dump(mode="json", exclude={"benchmarks", "tasks", "seeds"}),
            tasks=[t for t in self.tasks if t.name in (settings.tasks or [])] or self.tasks,
            methods={n: {"method": m.method, "settings": m.settings} for n, m in methods.items()},
            inputs=self.inputs,
            seeds=settings.seeds or (seeds if settings.repeated else seeds[:1]),
        )
        settings.check_methods(plan.methods)
        plan.fingerprint = plan.compute_fingerprint()
        modules = [module for method in methods.values() for module in method.modules]
        if self.is_end_to_end:
            modules.append(f"{RECIPES_PACKAGE}.end_to_end")
        modules.append(f"{ANALYSES_PACKAGE}.{kind}")
        self.files.add_stage(plan, [self.name, kind], "analyse", *modules)
        descriptions = {name: self._describe_method(method) for name, method in methods.items()}
        return records.PlannedAnalysis(fingerprint=plan.fingerprint, methods=descriptions)
