"""The names of the pytest marks with which a case declares itself."""

CASE_MARK, NEEDS_MARK, AFFECTS_MARK = "tritoncheck_case", "tritoncheck_needs", "tritoncheck_affects"
