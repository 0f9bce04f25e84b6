"""Gradients against independent witnesses, with a verdict and a cause."""

from .compare import compare
from .gradcheck import gradcheck
from .report import Report

__all__ = ["Report", "compare", "gradcheck"]
