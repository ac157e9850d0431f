"""One module a benchmark, each with a docstring and `run(session: Session) -> None`."""
