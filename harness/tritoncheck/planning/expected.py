"""Lists the checks that the user's own cases have today, so that a sign-off can miss one that no run has seen."""

from tritoncheck.authoring import catalog
from tritoncheck.authoring.case_digest import case_digest
from tritoncheck.record.schema import Check
from tritoncheck.settings.file import Settings


def private_checks(settings: Settings) -> list[Check]:
    """Returns one unplanned entry for each check, with no target. A folder that is not on this machine has none."""
    here = settings.model_copy(update={"cases": [folder for folder in settings.cases if folder.is_dir()]})
    return [
        Check(
            id=f"{case.name}.{check.name}",
            case=case.name,
            check=check.name,
            target="",
            topic=case.topic,
            impact=case.declaration.impact,
            concerns=list(case.declaration.concerns),
            frontend=frontend,
            uses_engine=check.needs.engine,
            any_model=check.needs.repository != "no",
            only_repositories=check.needs.repository == "only",
            case_digest=case_digest(case, here),
            planned=False,
        )
        for case in catalog.load(catalog.own_case_files(here))
        for check in case.checks
        for frontend in check.needs.frontends
    ]
