"""Work in parts of a bounded size."""


def batches(n: int, size: int) -> list[slice]:
    """Do sklearn's `gen_batches`, whose checks would take a third of a live round."""
    return [slice(start, min(start + size, n)) for start in range(0, n, size)]
