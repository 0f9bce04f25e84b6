import numpy as np
import pytest

import autograd_mini as ag


@pytest.fixture(params=["exact", "finite differences"])
def compare(request):
    """`ag.compare`, once with each of its two references."""

    def run(f, args, grads, **options):
        def unrecorded(*args):
            return f(*map(np.array, args))

        report = ag.compare(f if request.param == "exact" else unrecorded, args, grads, **options)
        assert request.param in report.title
        return report

    return run
