"""The audit: every certificate, checked against the user's own data on seeded hard problems.

Nothing here shares code with the product. A solver joins by adding a module with functions marked
`@auditor`, naming its routes with `route`, and listing in `SABOTAGES` the faults that the tests
must notice. docs/testing.md has the commands.
"""

from tests.audit import completion, gram, graphical, proximal, pursuit, regression  # noqa: F401
