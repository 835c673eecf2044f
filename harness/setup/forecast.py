"""Which checks a run would try here, decided by the code that decides it in a run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tritoncheck import observations
from tritoncheck.catalog import DeclaredCase, DeclaredCheck
from tritoncheck.serving.bench import Bench
from tritoncheck.serving.subject import Subject
from tritoncheck.serving.triton import Triton
from tritoncheck.session import plan
from tritoncheck.session.options import Options
from tritoncheck.targets.base import Target
from tritoncheck.verdicts import Infrastructure, NotApplicable, NotRun, Verdict

REAL, SIMULATED, UNKNOWN = "for real", "simulated", "not known"
_ORDER = (REAL, SIMULATED, UNKNOWN, Verdict.NOT_APPLICABLE, Verdict.NOT_RUN, Verdict.ERROR)


@dataclass(frozen=True)
class Outlook:
    kind: str
    reason: str = ""

    @property
    def may_run(self) -> bool:
        return self.kind in (REAL, SIMULATED, UNKNOWN)

    def __str__(self) -> str:
        return f"{self.kind}: {self.reason}" if self.reason else str(self.kind)


@dataclass(frozen=True)
class Forecast:
    target: Target
    subject: Subject | None  # None while its image has not been pulled
    options: Options
    bench: Bench

    def of(self, cases: Sequence[DeclaredCase]) -> dict[Outlook, list[str]]:
        """The names with each outlook: a case's, or its checks' where they differ."""
        names: dict[Outlook, list[str]] = {}
        for case in cases:
            checks: dict[tuple[str, Outlook], list[str]] = {}
            for check in case.checks:
                for suffix_and_outlook in self._outlooks(check):
                    checks.setdefault(suffix_and_outlook, []).append(f"{case.name}.{check.name}")
            for (suffix, outlook), alike in checks.items():
                shown = [case.name] if len(alike) == len(case.checks) else alike
                names.setdefault(outlook, []).extend(name + suffix for name in shown)
        return dict(sorted(names.items(), key=lambda item: _ORDER.index(item[0].kind)))

    def _outlooks(self, check: DeclaredCheck) -> Iterator[tuple[str, Outlook]]:
        if check.needs.repository == "only" and not self.options.settings.model_repository:
            yield "", Outlook(Verdict.NOT_APPLICABLE, "only for --model-repository")
        elif not self.subject:
            yield "", self._outlook(check, None)
        else:
            variants = plan.variants(check, replace(self.options, targets=[self.target]), self.bench)
            engines = [variant.engine for variant in variants if variant.wanted]
            for engine in engines:
                yield f"[{engine}]" * (len(engines) > 1), self._outlook(check, engine)

    def _outlook(self, check: DeclaredCheck, engine_name: str | None) -> Outlook:
        needs, seen = check.needs, observations.begin()
        try:
            plan.require_suitable(check, self.options.settings)
            if not self.subject:
                if needs.gpus:
                    self.bench.gpus.offer(needs.gpus, mig=needs.mig, may_simulate=self.target.kind == "embedded")
                return Outlook(UNKNOWN, "it depends on what the image has")
            engine = plan.make_engine(engine_name, self.subject, None) if needs.engine or engine_name else None
            Triton(self.bench, self.subject, engine, needs, Path(), 1)
        except NotApplicable as reason:
            return Outlook(Verdict.NOT_APPLICABLE, str(reason))
        except NotRun as reason:
            return Outlook(Verdict.NOT_RUN, str(reason))
        except (Infrastructure, OSError) as problem:
            return Outlook(Verdict.ERROR, str(problem))
        return Outlook(SIMULATED, f"on {' and '.join(seen.stand_ins)}") if seen.stand_ins else Outlook(REAL)
